"""The status of a plot, quadrat or tree: either `USED`, or the reason why it is left out."""

USED = "used"
OUTLIER = "outlier"
NO_PREDICTOR_VALUES = "no predictor values"
