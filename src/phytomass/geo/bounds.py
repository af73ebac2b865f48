"""Bounding boxes."""

from collections.abc import Sequence

from phytomass.geo.projection import same_crs, transformer

Bounds = tuple[float, float, float, float]  # west, south, east, north


def reproject_bounds(bounds: Bounds, source: str, target: str) -> Bounds:
    """Return the box in another CRS. Across the antimeridian, east is more than 180 degrees."""
    if same_crs(source, target):
        return bounds
    west, south, east, north = transformer(source, target).transform_bounds(*bounds)
    return west, south, east + 360 if east < west else east, north


def shared_bounds(boxes: Sequence[Bounds]) -> Bounds | None:
    """Return the intersection of the boxes, or None if it is empty."""
    west, south, east, north = zip(*boxes, strict=True)
    shared = max(west), max(south), min(east), min(north)
    return shared if shared[0] < shared[2] and shared[1] < shared[3] else None


def outer_bounds(boxes: Sequence[Bounds]) -> Bounds:
    """Return the smallest box that contains all the boxes."""
    west, south, east, north = zip(*boxes, strict=True)
    return min(west), min(south), max(east), max(north)


def bounds_area(bounds: Bounds | None) -> float:
    """Return the area of a box, in the units of its CRS."""
    return (bounds[2] - bounds[0]) * (bounds[3] - bounds[1]) if bounds else 0.0


def mostly_overlap(one: Bounds, other: Bounds) -> bool:
    """Tell whether two boxes share more than half of the smaller one."""
    return bounds_area(shared_bounds([one, other])) > min(bounds_area(one), bounds_area(other)) / 2
