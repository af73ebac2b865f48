"""Cross-validation, accuracy metrics, prediction intervals and the area of applicability."""
