"""Apply a saved model to a table."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.bands import MAP_BANDS
from phytomass.core.columns import LOCATION, STRATUM
from phytomass.core.errors import InputError, listing
from phytomass.core.status import NO_PREDICTOR_VALUES, USED
from phytomass.field.plots import NO_COORDINATES, Plots, load_plots
from phytomass.field.settings import PlotSettings
from phytomass.io.text import as_code
from phytomass.mapping.saved_model import MAX_INAPPLICABLE_SHARE, SavedModel
from phytomass.mapping.training_fingerprint import table_fingerprint


def read_model_columns(model: SavedModel, settings: PlotSettings) -> Plots:
    """Read a table with the model's columns as its predictors."""
    wanted = {
        "predictors": list(model.fitted.columns),
        "categorical": list(model.fitted.encoding.classes),
    }
    return load_plots(settings.model_copy(update=wanted), None, need_target=False)


def predict_table(model: SavedModel, plots: Plots, *, keep_location: bool) -> pd.DataFrame:
    """Return the prediction, its interval, its applicability and a status for every row."""
    if plots.crs is None and keep_location and model.fitted.uses_location:
        raise InputError("The spatial term needs coordinates. Give [plots] x, y and crs.")
    if not keep_location:
        predictors = plots.predictors[list(model.fitted.columns)]
        model = model.for_inputs(None if plots.crs is None else table_fingerprint(predictors))
    X = _model_inputs(model, plots)
    empty = plots.predictors.isna().all(axis=1)
    status = plots.table["status"].mask(empty, NO_PREDICTOR_VALUES)
    if model.projection is None:
        status = status.mask(status == NO_COORDINATES, USED)
    used = (status == USED).to_numpy()
    values = pd.DataFrame(np.nan, X.index, list(MAP_BANDS))
    for band, column in model.predict(X[used]).items():
        values.loc[used, band] = column
    if (share := 1 - values["applicable"].mean()) > MAX_INAPPLICABLE_SHARE:
        journal.warn(
            f"{share:.0%} of the rows are outside the model's area of applicability. "
            "Check that the columns are in the same units as in training."
        )
    values = values.rename(columns={"estimate": "predicted"}).astype({"applicable": "Int8"})
    return pd.concat([plots.table.filter(["id", "date", "visit"]), values, status], axis=1)


def _model_inputs(model: SavedModel, plots: Plots) -> pd.DataFrame:
    table, X = plots.table, plots.predictors.copy()
    if model.projection:
        X[LOCATION] = model.projection.project(table["x"], table["y"], plots.crs)
    for name, classes in model.fitted.encoding.classes.items():
        X[name] = _respelled(X[name], classes)
        if unknown := sorted(set(X[name].dropna()) - set(classes)):
            journal.warn(f"No plot of the model had these classes of {name}: {listing(unknown)}.")
    if "stratum" in table:
        X[STRATUM] = _respelled(table["stratum"], model.fitted.strata)
    return X


def _respelled(labels: pd.Series, known: Collection[str]) -> pd.Series:
    """Spell labels as the model does: its "Spruce" and "10" may be "spruce" and "10.0" here."""
    spellings = {as_code(label): label for label in known}
    others = set(labels.dropna()) - set(known)
    return labels.astype(str).replace({it: spellings.get(as_code(it), it) for it in others})
