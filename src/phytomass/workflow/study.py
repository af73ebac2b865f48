"""The study file: read, laid over its recipe's defaults, and checked."""

import tomllib
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self

from pydantic import Field, PrivateAttr, model_validator

from phytomass.core.errors import InputError, suggestion
from phytomass.core.settings import Settings, key_name
from phytomass.estimation.settings import TotalsSettings
from phytomass.features.settings import FeatureSettings
from phytomass.field.settings import PlotSettings, TreeSettings
from phytomass.imagery.settings import SourceSettings
from phytomass.mapping.settings import MapSettings
from phytomass.models.settings import ModelSettings, SelectionSettings, TuningSettings
from phytomass.recipes import read_recipe
from phytomass.validation.settings import ValidationSettings

UNKNOWN = "?"  # what `phytomass init` writes where it cannot know

StudyLike = str | PathLike[str] | Mapping[str, Any]


class Study(Settings):
    """Paths are relative to the study file."""

    recipe: str = "auto"
    """auto, rf, clrx, regression-kriging, rf-adaboost, grassland-rfe or bo-xgboost."""
    seed: int = Field(0, ge=0, lt=2**31)
    """The same study and seed give the same numbers."""
    confidential: bool = False
    """Keep plot positions out of the report and `model/`."""
    report: bool = True
    """Set to false to skip `report.html` and its figures, as in a batch of many runs."""
    simulated: bool = False
    """Label the results as coming from simulated data."""

    plots: PlotSettings | None = None
    trees: TreeSettings | None = None
    sources: dict[str, SourceSettings] = Field(default_factory=dict)
    features: FeatureSettings = FeatureSettings()
    selection: SelectionSettings = SelectionSettings()
    model: ModelSettings = ModelSettings()
    tuning: TuningSettings = TuningSettings()
    validation: ValidationSettings = ValidationSettings()
    map: MapSettings = MapSettings()
    totals: TotalsSettings = TotalsSettings()

    _path: Path | None = PrivateAttr(None)
    _feature_demands: tuple[str, ...] = PrivateAttr(())

    @classmethod
    def load(cls, study: StudyLike) -> "Study":
        """From a TOML file, or from a dict whose paths are relative to the working directory."""
        path = None if isinstance(study, Mapping) else Path(study)
        given = _read(path) if path else dict(study)  # type: ignore[arg-type]
        name = str(path or "The study")
        if blanks := [
            f'{name}: {key_name(where)} is still "?". Fill it in.' for where in _blanks(given)
        ]:
            raise InputError("\n".join(blanks))
        defaults = read_recipe(str(given.get("recipe", "auto")), name)
        del defaults["description"], defaults["citation"]
        folder = path.absolute().parent if path else Path.cwd()
        loaded = cls.parse(_overlaid(defaults, given), where=name, folder=folder)
        loaded._path, loaded._feature_demands = path, tuple(given.get("features", ()))
        return loaded

    @property
    def path(self) -> Path | None:
        return self._path

    @property
    def feature_demands(self) -> tuple[str, ...]:
        """The keys of [features] that the user wrote, rather than the recipe."""
        return self._feature_demands

    @property
    def strata_source(self) -> str | None:
        return self.model.strata if isinstance(self.model.strata, str) else None

    @model_validator(mode="after")
    def _check_across_tables(self) -> Self:
        mask = self.map.mask.source if self.map.mask else None
        for key, name in (("[map] mask", mask), ("[model] strata", self.strata_source)):
            if name is not None:
                self.sources[name] = _as_classes(self.sources, name, key)
        if self.model.strata is True and not (self.plots and self.plots.stratum):
            raise InputError("[model] strata = true needs [plots] stratum. Name that column.")
        if self.validation.fold_column and self.validation.strategy != "auto":
            raise InputError("[validation] has both fold_column and strategy. Keep one.")
        return self


def _as_classes(sources: Mapping[str, SourceSettings], name: str, key: str) -> SourceSettings:
    """Read as a plain raster, codes would be averaged into classes that do not exist."""
    if name not in sources:
        raise InputError(f"{key} names no source: '{name}'. {suggestion(name, sources)}")
    source = sources[name]
    if source.sensor not in (None, "classes") or source.composite == "nearest-date":
        raise InputError(
            f"{key} needs a single map of classes, which '{name}' is not. "
            'Name a source with sensor = "classes" and no composite.'
        )
    return source.model_copy(update={"sensor": "classes"})


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"The study file {path} cannot be read: {error.strerror}. "
            "Check the path, or write one with `phytomass init`."
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text goes in straight quotes, and paths take "
            "forward slashes."
        ) from None


def _overlaid(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(defaults)
    for key, value in given.items():
        nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = _overlaid(merged[key], value) if nested else value
    return merged


def _blanks(value: Any, where: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            if key != "missing":  # where "?" is a code like any other
                yield from _blanks(item, (*where, str(key)))
    elif isinstance(value, str) and value == UNKNOWN:
        yield where
