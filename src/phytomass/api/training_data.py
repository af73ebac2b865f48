"""Join a caller's table of features to their plots."""

from dataclasses import replace

import numpy as np
import pandas as pd
import shapely

from phytomass.api.features import ORIGIN, FeatureOrigin
from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.cache import Cache
from phytomass.core.errors import InputError, listing
from phytomass.core.status import USED
from phytomass.field.plots import Plots, load_plots
from phytomass.field.predictors import warn_of_leakage
from phytomass.field.settings import PlotSettings
from phytomass.training.plot_features import PlotFeatures


def aligned_features(features: pd.DataFrame, plots: pd.DataFrame) -> pd.DataFrame:
    """Return the features in the order of the plots, matched by index, without any geometry."""
    if not isinstance(features, pd.DataFrame):
        raise InputError("The features must be a DataFrame with the same index as the plots.")
    features = pd.DataFrame(features.select_dtypes(exclude="geometry")).__finalize__(features)
    if features.index.equals(plots.index):
        return features
    is_unique = features.index.is_unique and plots.index.is_unique
    if is_unique and len(features) == len(plots) and features.index.isin(plots.index).all():
        return features.loc[plots.index]
    raise InputError(
        f"The features ({len(features)} rows) and the plots ({len(plots)} rows) do not have the "
        "same index. Select the same rows of both, as in features.loc[plots.index]."
    )


def training_data(
    features: pd.DataFrame, plots: Plots
) -> tuple[PlotFeatures, FeatureOrigin | None]:
    """Return the plots with their features, and the imagery that the features came from.

    The imagery is returned only if every value is still as `extract_features` computed it.
    Otherwise a map would give the model other features than it was fitted on.
    """
    origin = features.attrs.get(ORIGIN)
    features = features.rename(columns=str).reset_index(drop=True)
    if len(repeated := features.columns[features.columns.duplicated()]):
        raise InputError(f"Several features are called {listing(repeated)}. Keep one of each.")
    if isinstance(origin, FeatureOrigin):
        changed = _changed_columns(features, plots, origin)
        if not changed:
            origin.require_same_files()
            return _from_imagery(features, plots, origin), origin
        journal.warn(
            f"These features are not as extract_features gave them: {listing(changed)}. The model "
            "is therefore fitted as on a table. For a model that maps all its features, compute "
            'new ones with features={"formulas": ...} in extract_features.'
        )
    return _from_table(features, plots), None


def _from_table(features: pd.DataFrame, plots: Plots) -> PlotFeatures:
    """Read the columns as the predictors of a study are read."""
    keys = {
        "path": pd.DataFrame(features).assign(**{"@row": features.index}),
        "id": "@row",
        "predictors": list(features),
        "categorical": list(features.select_dtypes("category")),
    }
    predictors = load_plots(PlotSettings.parse(keys), None, need_target=False).predictors
    warn_of_leakage(predictors, plots.table["target"])
    return PlotFeatures.extract(replace(plots, predictors=predictors), None, 1, Cache())


def _from_imagery(features: pd.DataFrame, plots: Plots, origin: FeatureOrigin) -> PlotFeatures:
    assert origin.data.stack is not None
    stack, table = origin.data.stack.subset(list(features)), plots.table.copy()
    status = origin.data.table["status"].to_numpy()[_original_rows(plots, origin)]
    table["status"] = table["status"].mask(table["status"] == USED, status)
    values = features.astype(np.float32)[table["status"] == USED]
    return PlotFeatures(plots, table, values, stack.features, stack)


def _changed_columns(features: pd.DataFrame, plots: Plots, origin: FeatureOrigin) -> list[str]:
    rows = _original_rows(plots, origin)
    if (rows < 0).any():
        raise InputError(
            "The features were extracted for other plots, or the plots have since been moved or "
            "reprojected. Call extract_features again with these plots."
        )
    extracted = origin.data.values.reindex(rows)
    actual = features.astype(object).apply(pd.to_numeric, errors="coerce").astype(np.float32)

    classes = {feature.name for feature in origin.data.features if feature.categorical}

    def is_unchanged(name: str) -> bool:
        return name in extracted and np.array_equal(extracted[name], actual[name], equal_nan=True)

    def is_of_other_plots(name: str) -> bool:
        """Tell whether the values are extracted ones, in another order or of other plots."""
        if name not in extracted:
            return False
        ours, theirs = extracted[name].to_numpy(), actual[name].to_numpy()
        if np.array_equal(np.sort(ours), np.sort(theirs), equal_nan=True):
            return True
        misplaced = (theirs != ours) & np.isin(theirs, origin.data.values[name])
        return name not in classes and len(np.unique(theirs[misplaced])) > len(theirs) / 2

    changed = [name for name in features if not is_unchanged(name)]
    if any(map(is_of_other_plots, changed)) and len(changed) > len(features.columns) / 2:
        raise InputError(
            "The rows of the features belong to other plots: one of the two tables was sorted or "
            "filtered, and then given a new index. Keep the index, or call extract_features again."
        )
    return changed


def _original_rows(plots: Plots, origin: FeatureOrigin) -> Array:
    """Return the row that each plot had at extraction, found by footprint and date, or -1."""

    def keys(each: Plots) -> pd.Series:
        outlines = (
            None
            if each.footprints is None
            else shapely.to_wkb(each.footprints.to_numpy(), hex=True)
        )
        return pd.util.hash_pandas_object(
            each.table.filter(["date"]).assign(at=outlines), index=False
        )

    then = keys(origin.data.plots)
    # Of plots with the same footprint and date, one that was used has the values of them all.
    is_unused = (origin.data.table["status"] != USED).to_numpy()
    then = then.iloc[np.argsort(is_unused, kind="stable")].drop_duplicates()
    return np.asarray(keys(plots).map(pd.Series(then.index, then.array)).fillna(-1).astype(int))
