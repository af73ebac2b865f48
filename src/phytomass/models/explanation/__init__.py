"""Feature importance and SHAP values, for one learner and for a whole fitted model."""
