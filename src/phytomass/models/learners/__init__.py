"""The learners: scikit-learn regressors that can be exported as plain numbers."""
