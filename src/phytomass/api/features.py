"""The features of plots, from imagery."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import pandas as pd

from phytomass.api.plots import as_plots
from phytomass.api.resources import limited_resources
from phytomass.api.sources import SourceLike, TemporaryFiles, imagery_settings
from phytomass.core.cache import Cache
from phytomass.core.errors import InputError
from phytomass.io.vectors import read_polygons
from phytomass.mapping.study_area import StudyArea, read_boundary
from phytomass.training.plot_features import PlotFeatures

ORIGIN = "origin"  # the key in `attrs`


class FeatureOrigin(str):
    """The imagery that a table of features came from, so that a model of them can make a map.

    It is kept in the table's `attrs`, which pandas copies, compares and saves as JSON. To pandas
    it is therefore a text, and only that text is saved to a file.
    """

    area: StudyArea
    data: PlotFeatures
    files: TemporaryFiles
    map_keys: dict[str, Any]  # they hold polygons themselves, and name no temporary file

    @classmethod
    def of(cls, area: StudyArea, data: PlotFeatures, files: TemporaryFiles) -> Self:
        origin = cls(_label(area))
        origin.area, origin.data, origin.files = area, data, files
        origin.map_keys = area.settings.map.model_dump(exclude_defaults=True, exclude={"layer"})
        if path := area.settings.map.area:
            origin.map_keys["area"] = read_polygons(path, area.settings.map.layer).geometry
        return origin

    def require_same_files(self) -> None:
        """Refuse imagery that has been written to, which a model would record as its own."""
        if self != _label(self.area):
            raise InputError(
                "The files of the imagery have been changed or moved since the features were "
                "extracted. Call extract_features again."
            )

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def _label(area: StudyArea) -> str:
    return f"phytomass.extract_features {area.cache_key()}"


def extract_features(
    plots: pd.DataFrame,
    sources: Mapping[str, SourceLike],
    *,
    recipe: str = "auto",
    features: Mapping[str, Any] | None = None,
    workers: int | None = None,
    **map_keys: Any,
) -> pd.DataFrame:
    """Compute the features of each plot, averaged over its footprint.

    `plots` is a result of `read_plots`, or any GeoDataFrame. Each of the named `sources` is a path,
    an xarray DataArray or Dataset, or a dict with the keys of a study's [sources.NAME] table, in
    which `path` may be an xarray object too. The `recipe` chooses the features ("rf" gives only
    the bands), and `features` holds keys of [features] that change its choice. `map_keys` are keys
    of [map], such as `area`, `mask` and `resolution`; `area` may be a GeoDataFrame.

    The result has the index of `plots` and one column for each feature. A plot that is not used,
    or that has no imagery, has a row of NaN. Classes have the dtype `category`.
    """
    files = TemporaryFiles()
    settings = imagery_settings(
        sources, files, recipe=recipe, features=features or {}, map_keys=map_keys
    )
    checked = as_plots(plots, need_target=False)
    if checked.footprints is None:
        raise InputError(
            "The plots have no positions. Give a GeoDataFrame, or give read_plots x, y and crs."
        )
    checked = replace(checked, predictors=checked.predictors[[]])
    with limited_resources(workers) as threads:
        area = StudyArea.for_training(settings, read_boundary(settings.map), checked)
        data = PlotFeatures.extract(checked, area, threads, Cache())
    table = data.values.reindex(checked.table.index).set_axis(plots.index)
    table = table.astype({f.name: "Int64" for f in data.features if f.categorical})
    table = table.astype({f.name: "category" for f in data.features if f.categorical})
    table.attrs[ORIGIN] = FeatureOrigin.of(area, data, files)
    return table
