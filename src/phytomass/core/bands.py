"""The bands of a map."""

MAP_BANDS = ("estimate", "lower", "upper", "applicable")  # in the order of map.tif
BAND_NUMBERS = {band: number for number, band in enumerate(MAP_BANDS, 1)}  # as rasterio counts


def band_units(unit: str) -> dict[str, str]:
    """Return the unit of each band, for a target in this unit."""
    return {band: "" if band == "applicable" else unit for band in MAP_BANDS}
