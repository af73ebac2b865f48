"""Every plot, quadrat and tree has a status: this one, or the reason why it is left out."""

USED = "used"
