"""Keep the maps of phytomass from being predictors of the plots that they were made from."""

from collections.abc import Mapping

from phytomass.core.bands import MAP_BANDS
from phytomass.core.errors import InputError
from phytomass.imagery.settings import SourceSettings
from phytomass.imagery.source import Source
from phytomass.io.own_rasters import MAP, own_rasters


def refuse_own_maps(
    predictors: Mapping[str, Source], settings: Mapping[str, SourceSettings]
) -> None:
    """Refuse a map of any target, since a map of volume also reveals the plots' biomass."""
    for name, source in predictors.items():
        has_map_bands = set(MAP_BANDS) <= set(source.bands)  # as in an xarray Dataset
        if not settings[name].independent and (
            has_map_bands or MAP in own_rasters(source.datasets).values()
        ):
            raise InputError(
                f"[sources.{name}] reads a map that phytomass made. A map repeats the values of "
                "the plots that it was made from, so as a predictor of them it gives a falsely "
                "high accuracy. Use the imagery that the map was made from instead. If it was "
                "made without any of these plots, add independent = true to this source."
            )
