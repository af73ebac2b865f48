"""Predictors computed from imagery, in the same way for plots and for map pixels."""
