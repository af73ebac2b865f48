"""Sentences on how far the held-out plots are from the training plots."""

from phytomass.report.wording import distance
from phytomass.validation.assessment import Assessment


def prediction_area(assessment: Assessment) -> str:
    """Name the area whose distances to the plots the folds should match."""
    return "the area between the plots" if assessment.prediction_points is None else "the map"


def distance_summary(assessment: Assessment) -> str:
    """State the median distances, or nothing if the plots have no positions."""
    if (spacing := assessment.spacing) is None:
        return ""
    return (
        f"The median distance to the nearest training plot is {distance(spacing.median_held_out)} "
        f"for held-out plots and {distance(spacing.median_from_map)} for points in "
        f"{prediction_area(assessment)}."
    )


def distance_warning(assessment: Assessment) -> str:
    """Warn if the distances differ so much that the cross-validated error misleads."""
    spacing = assessment.spacing
    if spacing is None or not (spacing.too_near or spacing.too_far):
        return ""
    nearer, larger = ("nearer", "larger") if spacing.too_near else ("farther", "smaller")
    return (
        f"{distance_summary(assessment)} The held-out plots are much {nearer}, so the error in "
        f"{prediction_area(assessment)} may be {larger} than the cross-validated error."
    )
