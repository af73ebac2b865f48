"""Tables of accuracy: by model and protocol, by class of plot, and model against model."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import stats

from phytomass.core.columns import GROUP
from phytomass.validation.evaluation import Evaluation, HeldOut
from phytomass.validation.intervals import cross_calibrated
from phytomass.validation.metrics import accuracy, coverage

MIN_IN_SUBSET = 5
CLASSES = 5


def prediction_table(evaluation: Evaluation, held_out: HeldOut, level: float) -> pd.DataFrame:
    """A row for each candidate and tested plot. `row` is the plot's position in `X`."""
    rows = held_out.protocol.tested
    folds, observed = held_out.protocol.folds(len(evaluation.y))[rows], evaluation.y[rows]
    # A holdout has no other folds to calibrate on, so its groups calibrate one another.
    peers = folds if folds.any() else evaluation.X[GROUP].to_numpy()[rows]
    tables = []
    for position, candidate in enumerate(evaluation.candidates):
        predicted = held_out.predicted(position)
        dissimilarity = held_out.dissimilarity * candidate.delivered
        lower, upper = cross_calibrated(observed, predicted, dissimilarity, peers, level)
        names = {"model": candidate.model, "features": candidate.features}
        values = {"observed": observed, "predicted": predicted, "lower": lower, "upper": upper}
        about = {"validation": held_out.protocol.name, "delivered": candidate.delivered}
        tables.append(pd.DataFrame({**names, **about, "row": rows, "fold": folds, **values}))
    return pd.concat(tables, ignore_index=True)


def metric_table(predictions: Sequence[pd.DataFrame], subsets: pd.DataFrame) -> pd.DataFrame:
    """The first table holds the headline. Each column of `subsets` divides the plots further."""
    rows = []
    for position, table in enumerate(predictions):
        for (model, features, name, delivered), part in table.groupby(
            ["model", "features", "validation", "delivered"], sort=False
        ):
            parts = [(name, part), *(_subsets(name, part, subsets) if delivered else [])]
            rows += [
                {
                    "model": model,
                    "features": features,
                    "validation": label,
                    "headline": bool(delivered and position == 0 and label == name),
                    **_scores(chosen),
                }
                for label, chosen in parts
            ]
    return pd.DataFrame(rows).sort_values(
        "headline", ascending=False, kind="stable", ignore_index=True
    )


def class_table(predictions: pd.DataFrame) -> pd.DataFrame:
    """Error and coverage by fifths of the predicted and of the observed values, and by fold."""
    classes = min(CLASSES, max(len(predictions) // MIN_IN_SUBSET, 1))
    rows = []
    for by in ("predicted", "observed"):
        rank = predictions[by].rank(method="min") - 1
        for _, part in predictions.groupby(rank * classes // len(rank)):
            label = f"{part[by].min():.4g} to {part[by].max():.4g}"
            rows.append({"by": by, "class": label, **_scores(part)})
    for fold, part in predictions.groupby("fold"):
        rows.append({"by": "fold", "class": str(fold), **_scores(part)})
    return pd.DataFrame(rows)[["by", "class", "n", "rmse", "bias", "coverage"]]


def paired_tests(predictions: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    """Each model's absolute errors less the delivered model's, averaged within groups."""
    errors = predictions.assign(
        error=(predictions["predicted"] - predictions["observed"]).abs(),
        group=groups.to_numpy()[predictions["row"]],
    )
    delivered = errors[errors["delivered"]].groupby("group")["error"].mean()
    rows = []
    for (model, features), part in errors[~errors["delivered"]].groupby(
        ["model", "features"], sort=False
    ):
        excess = part.groupby("group")["error"].mean() - delivered
        testable = excess.nunique() > 1
        rows.append(
            {
                "model": model,
                "features": features,
                "validation": part["validation"].iloc[0],
                "pairs": len(excess),
                "excess_mae": excess.mean(),
                "t_test_p": stats.ttest_1samp(excess, 0).pvalue if testable else np.nan,
                "wilcoxon_p": stats.wilcoxon(excess).pvalue if testable else np.nan,
            }
        )
    return pd.DataFrame(rows)


def _subsets(
    name: str, predictions: pd.DataFrame, subsets: pd.DataFrame
) -> Iterator[tuple[str, pd.DataFrame]]:
    for column, labels in subsets.items():
        for label, part in predictions.groupby(labels.to_numpy()[predictions["row"]]):
            if MIN_IN_SUBSET <= len(part) < len(predictions):
                yield f"{name}, {column} = {label}", part


def _scores(part: pd.DataFrame) -> dict[str, float]:
    observed, predicted, lower, upper = (
        part[["observed", "predicted", "lower", "upper"]].to_numpy().T
    )
    held = np.nan if np.isnan(lower).any() else coverage(observed, lower, upper)
    return {**accuracy(observed, predicted), "coverage": held}
