"""Held-out accuracy, prediction intervals and applicability."""
