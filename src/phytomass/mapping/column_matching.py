"""Match the columns of a model fitted on a table to the bands of an image."""

import re

import geopandas as gpd
import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.errors import InputError, Problems, listing
from phytomass.features.descriptors import Feature
from phytomass.features.sampling import sample_plots
from phytomass.features.stack import FeatureStack
from phytomass.field.plots import Plots
from phytomass.geo.projection import LONLAT
from phytomass.imagery.sensors import landsat
from phytomass.mapping.saved_model import SavedModel
from phytomass.mapping.study_area import StudyArea
from phytomass.mapping.tiles import ColumnLink

# The usual ways in which a table stores an image's values, as a scale and an offset.
SCALINGS = {
    "as it is": (1.0, 0.0),
    "times 10,000": (1e4, 0.0),
    "times 10,000, plus 1,000": (1e4, 1e3),
    "divided by 10,000": (1e-4, 0.0),
    "as Landsat digital numbers": (1 / landsat.SCALE, -landsat.OFFSET / landsat.SCALE),
    "times 10": (10.0, 0.0),
    "times 100": (100.0, 0.0),
}
ROLES = {"blue": "B", "green": "G", "red": "R", "nir": "N", "swir1": "S1", "swir2": "S2"}
SYNONYMS = {"dem": "elevation", "elev": "elevation", "altitude": "elevation"}
MIN_COMPARED = 8
TOLERANCE = 0.35  # the median difference allowed, in standard deviations of the column


def link_columns(
    model: SavedModel, area: StudyArea, plots: Plots | None, workers: int
) -> tuple[FeatureStack, dict[str, ColumnLink]]:
    """Link each column to a feature of the same name whose values agree with it at the plots."""
    settings = area.settings.features.model_copy(update={"indices": ("all",)})
    with journal.recording():  # the user asked for no index, so none needs a note
        stack = FeatureStack.plan(area.predictors, area.grid, settings, demands=())
    matches = {column: _features_named(column, stack) for column in model.fitted.columns}
    if unmatched := [column for column, names in matches.items() if not names]:
        raise InputError(
            f"The model was fitted on the table columns {listing(unmatched)}, which no source has. "
            "Add rasters with bands of those names, or fit without them."
        )
    stack = stack.subset(list(dict.fromkeys(name for names in matches.values() for name in names)))
    places, dates, table = _reference(model, plots)
    sampled = sample_plots(stack, places, dates, workers=workers).values
    problems, links = Problems(), {}
    for column, names in matches.items():
        with problems.gather():
            links[column] = _best_link(column, table[column].to_numpy(float), sampled[names])
    problems.raise_any()
    return stack.subset(list(dict.fromkeys(link.feature for link in links.values()))), links


def _features_named(column: str, stack: FeatureStack) -> list[str]:
    wanted = _standard_name(column)

    def names_of(feature: Feature) -> set[str]:
        own = feature.name.removeprefix(f"{feature.source}_")
        layout = stack.state.layouts[feature.source]
        alone = layout.bands == (own,)
        words = [word for word, role in ROLES.items() if layout.roles.get(role) == own]
        return {
            *map(_standard_name, [feature.name, own, *([feature.source] if alone else [])]),
            *words,
        }

    return [feature.name for feature in stack.features if wanted in names_of(feature)]


def _standard_name(name: str) -> str:
    """Return one name for B04, b4, SR_B4 and B4_median."""
    bare = re.sub(r"^sr_|_(median|mean)$|(?<=b)0(?=\d)", "", name.strip().casefold())
    return SYNONYMS.get(bare, bare)


def _reference(
    model: SavedModel, plots: Plots | None
) -> tuple[gpd.GeoSeries, pd.Series | None, pd.DataFrame]:
    """Return places where the columns are known: the study's plots, or else the model's own."""
    if plots is not None and plots.footprints is not None:
        known = plots.footprints.notna()
        table = plots.predictors[known].astype(object).apply(pd.to_numeric, errors="coerce")
        return plots.footprints[known], plots.table[known].get("date"), table
    if model.reference_plots is None:
        raise InputError(
            "The model was fitted on a table, whose columns must be checked against the image at "
            "some plots. Add that table to this study as [plots], with x, y and crs."
        )
    places = gpd.GeoSeries.from_xy(
        model.reference_plots.longitude, model.reference_plots.latitude, crs=LONLAT
    )
    return places, None, pd.DataFrame(model.reference_plots.values)


def _best_link(column: str, values: Array, sampled: pd.DataFrame) -> ColumnLink:
    known = np.isfinite(values) & sampled.notna().all(axis=1).to_numpy()
    if known.sum() < MIN_COMPARED:
        raise InputError(
            f"Only {known.sum()} plots have both the column '{column}' and its band, too few to "
            f"check that they agree. Give at least {MIN_COMPARED} plots that lie on the image."
        )
    values, sampled = values[known], sampled[known]
    differences = {
        (name, how): np.median(np.abs(band.to_numpy(float) * scale + offset - values))
        for name, band in sampled.items()
        for how, (scale, offset) in SCALINGS.items()
    }
    name, how = min(differences, key=lambda pair: differences[pair])
    if differences[name, how] > TOLERANCE * values.std() + 1e-5 * np.abs(values).max():
        raise InputError(
            f"The column '{column}' (median {np.median(values):.4g}) does not agree with {name} "
            f"(median {sampled[name].median():.4g}) at the plots, under any known scale factor. "
            "Give the image that the table was taken from, set its scale and offset, or fit on "
            "the image itself with `phytomass run`."
        )
    journal.decide(f"The column '{column}' is {name} {how}.")
    return ColumnLink(name, *SCALINGS[how])
