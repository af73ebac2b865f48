"""Held-out predictions that a caller supplies, matched to the plots and checked."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial import KDTree

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError

SIGNIFICANCE = 1e-4  # of the test for spatial folds


def match_predictions(predictions: pd.Series | pd.DataFrame, plots: pd.DataFrame) -> pd.DataFrame:
    """Return `predicted`, and `fold` if it is known, for each row of `plots`, or else NaN.

    `plots` has the columns of `plots.csv`, and the index of the caller's table.
    """
    if isinstance(predictions, pd.Series):
        predictions = predictions.to_frame("predicted")
    if not isinstance(predictions, pd.DataFrame) or "predicted" not in predictions:
        raise InputError(
            "predictions= must be a Series with the index of the plots, or a DataFrame with the "
            "column 'predicted', such as the predictions of cross_validate."
        )
    for matched in _matchings(predictions, plots):
        found = matched["predicted"].notna().to_numpy()
        observed = matched.get("observed", plots["target"]).to_numpy(float)[found]
        same = np.allclose(observed, plots["target"].to_numpy()[found], rtol=1e-4, equal_nan=True)
        if found.any() and same:
            return matched.filter(["predicted", "fold"]).reset_index(drop=True)
    raise InputError(
        "The predictions do not belong to these plots: no id or index joins them so that the "
        "observed values agree. Pass the plots that were cross-validated, with a unique index."
    )


def _matchings(predictions: pd.DataFrame, plots: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Order the predictions as the plots are ordered: by id and date, and then by index."""
    if "id" in predictions:
        keys = ("id", "date", "visit")
        columns = [name for name in keys if name in predictions and name in plots]
        yield predictions.set_axis(_keys(predictions[columns])).reindex(_keys(plots[columns]))
    if predictions.index.is_unique and plots.index.is_unique:
        yield predictions.reindex(plots.index)


def _keys(labels: pd.DataFrame) -> pd.MultiIndex:
    """Number the rows that have the same labels, so that every key is unique."""
    labels = labels.astype(str).fillna("").reset_index(drop=True)
    return pd.MultiIndex.from_frame(labels.assign(visit=labels.groupby(list(labels)).cumcount()))


def refuse_spatial_folds(folds: pd.Series, units: pd.Series, points: Array) -> None:
    """Refuse folds that keep neighbouring sampling units together far more often than by chance.

    Residuals from spatial folds measure extrapolation, and not the error of the map itself.
    """
    first = ~units.duplicated().to_numpy()
    codes = pd.factorize(folds)[0][first]
    if len(codes) < 2:
        return
    nearest = KDTree(points[first]).query(points[first], k=2)[1][:, 1]
    together = np.mean(codes == codes[nearest])
    by_chance = np.sum(pd.Series(codes).value_counts(normalize=True) ** 2)
    pairs = len(codes) // 2  # two units are often each other's nearest neighbour
    unlikely = stats.binom.sf(round(together * pairs) - 1, pairs, by_chance) < SIGNIFICANCE
    if unlikely and together > (1 + by_chance) / 2:
        raise InputError(
            "The predictions come from spatial folds, but the difference estimator needs random "
            'folds. Cross-validate again with strategy="random", and pass those predictions.'
        )
