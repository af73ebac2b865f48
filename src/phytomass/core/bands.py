"""The bands of a map, in the order of `map.tif`."""

MAP_BANDS = ("estimate", "lower", "upper", "applicable")
