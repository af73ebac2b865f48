"""Variograms, kriged surfaces, and whether kriging a model's residuals helps."""
