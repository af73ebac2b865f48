"""Kriging of a model's residuals."""
