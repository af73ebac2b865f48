"""Gaussian process regression on features and position."""
