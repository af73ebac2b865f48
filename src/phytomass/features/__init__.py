"""Predictors computed from imagery, alike for plots and for pixels."""
