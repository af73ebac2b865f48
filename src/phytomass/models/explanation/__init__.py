"""Importance and SHAP values, of one learner and of a whole fitted model."""
