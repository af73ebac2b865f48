"""Open the map that `assess` scores, with the uncertainty that it states."""

import datetime as dt
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from phytomass.api.map_raster import KEYS_HINT, MapLike, MapRaster
from phytomass.api.sources import as_keys
from phytomass.api.stated_uncertainty import StatedUncertainty
from phytomass.core import journal
from phytomass.core.errors import InputError
from phytomass.core.settings import Settings
from phytomass.core.units import Unit
from phytomass.estimation.sample import Sample
from phytomass.io import outputs
from phytomass.io.dataset_files import dataset_files
from phytomass.io.outputs import MODEL_FILE
from phytomass.mapping.model_folder import read_model

MAX_SHARE_ALIKE = 0.05  # of the plots, which may match a training plot by chance
OPTIONS_HINT = "`phytomass assess` has the options --band, --map-unit, --scale, --nodata and --crs."


class AssessOptions(Settings):
    """The keyword arguments of `assess`."""

    band: str | int | None = None
    map_unit: str | None = None
    scale: float | None = Field(None, gt=0)
    nodata: Annotated[float, Field(allow_inf_nan=True)] | Literal["none"] | None = None
    crs: str | None = None
    se: Any = None
    lower: Any = None
    upper: Any = None
    level: float | None = Field(None, gt=0, lt=1)
    date: dt.date | None = None
    independent: bool = False


@dataclass(frozen=True, eq=False)
class AssessedMap:
    name: str
    raster: MapRaster
    stated: StatedUncertainty
    path: Path | None  # None for an xarray object

    @classmethod
    def open(
        cls, given: MapLike, options: AssessOptions, folder: Path, unit: Unit, level: float
    ) -> "AssessedMap":
        """Open a map in the plots' `unit`. `level` is used if its intervals have no other."""
        raster = _open(given, options.band, options, folder / "map", unit)
        if unit.label and not (options.map_unit or raster.declares_unit):
            journal.decide(f"The map declares no unit, so it is taken to be in {unit.label}.")
        bands = {}
        for key in ("se", "lower", "upper"):
            if (layer := getattr(options, key)) is None:
                continue
            if isinstance(layer, int) or (isinstance(layer, str) and not Path(layer).suffix):
                bands[key] = raster.other_band(_band(layer))
            else:
                bands[key] = _open_uncertainty(layer, raster, options, folder / key, unit)
        path = Path(given) if isinstance(given, str | PathLike) else None
        stated = StatedUncertainty.find(raster, bands, options.level, level)
        given_options = options.model_dump(exclude_defaults=True, exclude=set(bands))
        if described := ", ".join(f"{key} = {value}" for key, value in given_options.items()):
            journal.decide(f"The map was read with {described}.")
        return cls(path.name if path else "the map", raster, stated, path)

    @property
    def files(self) -> list[str]:
        rasters = [self.raster, *self.stated.bands.values()]
        sources = [each.source for each in rasters]
        return dataset_files(name for each in sources for name in (*each.files, *each.datasets))

    def require_independence(self, sample: Sample, declared: bool) -> None:
        """Refuse a map of phytomass, unless it was made without these plots."""
        is_output = self.path is not None and self.path.name in outputs.OUTPUTS
        folder = self.path.with_name(outputs.MODEL.name) if self.path and is_output else None
        has_model = folder is not None and (folder / MODEL_FILE).is_file()
        reason = (
            "A map fits its own training plots too well, so they cannot test it. Its accuracy at "
            "held-out plots is in the report of its run. To assess it, use other plots."
        )
        if folder and has_model and (record := read_model(folder).validation):
            plots = sample.visits[sample.visits["observed"] != 0]
            share = record.held_out_predictions(plots).notna().mean()
            if share > MAX_SHARE_ALIKE or record.has_values_of(sample.visits):
                raise InputError(f"These plots trained the model beside {self.name}. {reason}")
        if (self.raster.is_from_phytomass or has_model) and not declared:
            raise InputError(
                f"This map was made by phytomass, perhaps from these plots. {reason} If it was "
                "made without them, add --independent."
            )


def _band(band: str | int) -> str | int:
    return int(band) if isinstance(band, str) and band.isdecimal() else band


def _open(
    given: MapLike, band: str | int | None, options: AssessOptions, folder: Path, unit: Unit
) -> MapRaster:
    overrides = options.model_dump(include={"scale", "nodata", "crs"}, exclude_none=True)
    keys = as_keys(given) | overrides
    folder.mkdir()
    try:
        return MapRaster.open(keys, folder, band and _band(band), options.map_unit, unit)
    except InputError as error:
        raise InputError(f"{str(error).removesuffix(KEYS_HINT).strip()} {OPTIONS_HINT}") from error


def _open_uncertainty(
    given: MapLike, raster: MapRaster, options: AssessOptions, folder: Path, unit: Unit
) -> MapRaster:
    """Open a second file. If it declares no unit, it has that of the map."""
    own = _open(given, None, options, folder, unit)
    return own if own.declares_unit else replace(own, factor=raster.factor)
