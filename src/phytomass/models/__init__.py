"""Learners, feature selection, hyperparameter tuning, blending and kriging."""
