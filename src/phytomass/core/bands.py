"""The bands of a map."""

MAP_BANDS = ("estimate", "lower", "upper", "applicable")  # in the order of map.tif
ESTIMATE_BAND = MAP_BANDS.index("estimate") + 1  # rasterio counts bands from 1


def band_units(unit: str) -> dict[str, str]:
    """Return the unit of each band, for a target in this unit."""
    return {band: "" if band == "applicable" else unit for band in MAP_BANDS}
