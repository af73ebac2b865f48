"""The few plain lines that end a run in the terminal and open the report."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from phytomass.estimation.totals import MODEL_ASSISTED
from phytomass.models.candidates import MEAN, PLAIN_FOREST
from phytomass.report.distances import distance_warning
from phytomass.report.findings import NOTABLE_GAPS, Findings, MapFindings
from phytomass.report.wording import (
    amount,
    bounded,
    counted,
    percent,
    protocol_name,
    rounded,
    two_decimals,
)

SIMULATED = "SIMULATED data: these results describe no real place."
NO_GAIN, LITTLE_GAIN = 0.01, 0.15  # shares of the mean's error that the model removes
LITTLE_R2 = 0.2
FEW_PLOTS = 30
MAX_PROBES = 500  # plots at which a model is tried, to see whether it is a constant


def verdict(findings: Findings) -> list[str]:
    lines = [
        SIMULATED if findings.simulated else "",
        _error(findings),
        f"{_against_mean(findings)} {_against_forest(findings)}".strip(),
        " ".join(_doubts(findings)),
        *(_totals(findings, findings.map) if findings.map else [_why_no_map(findings)]),
    ]
    return [line for line in lines if line]


def _error(findings: Findings) -> str:
    scores = findings.assessment.headline
    share = percent(scores["rmse_percent"] / 100)
    return (
        f"{'A pixel' if findings.map else 'A prediction'} of {findings.target.name} is typically off by "
        f"{amount(scores['rmse'], findings.unit)}, or {share} of the mean (RMSE at "
        f"{counted(scores['n'], 'held-out plot')}, by {protocol_name(scores['validation'])}; "
        f"R² {two_decimals(scores['r2'])})."
    )


def _against_mean(findings: Findings) -> str:
    scores, subject = findings.assessment.headline, "The map" if findings.map else "The model"
    if not (baseline := findings.assessment.rmse_of(MEAN)):
        return ""
    gain = 1 - scores["rmse"] / baseline
    mean = f"using the plots' mean everywhere, which is off by {amount(baseline, findings.unit)}"
    if gain < NO_GAIN:
        standing = f"{percent(-gain)} worse" if gain < -NO_GAIN else "no better"
        return (
            f"{subject} does not improve on {mean}: it is {standing}, "
            "so do not use it to tell places apart."
        )
    # Distant folds handicap the mean too, so that beating it is not enough.
    if gain < LITTLE_GAIN or scores["r2"] < LITTLE_R2:
        return (
            f"{subject} improves little on {mean}: its error is only {percent(gain)} lower, "
            "so it tells places apart poorly."
        )
    return f"That is {percent(gain)} less error than {mean}."


def _against_forest(findings: Findings) -> str:
    forest = findings.assessment.rmse_of(PLAIN_FOREST)
    if forest is None:
        return ""
    better = forest < (1 - NO_GAIN) * findings.assessment.headline["rmse"]
    does = "does better: it is" if better else "is"
    return f"A plain random forest {does} off by {amount(forest, findings.unit)}."


def _doubts(findings: Findings) -> Iterator[str]:
    assessment, unit = findings.assessment, findings.unit
    probes = assessment.X.iloc[:: max(len(assessment.X) // MAX_PROBES, 1)]
    if np.ptp(assessment.candidates[0].estimator.predict(probes)) == 0:
        yield "The model gives every plot the same estimate."
    if findings.map is None:
        yield "Do not trust it for ground unlike the plots."
    elif (unlike := findings.map.totals["inapplicable_share"].iloc[0]) > 0:
        yield (
            f"Do not trust the {percent(unlike)} of the map that is unlike any plot "
            "(band 'applicable' is 0)."
        )
    highest = assessment.classes[assessment.classes["by"] == "observed"].iloc[-1]
    if highest["bias"] < -assessment.headline["rmse"] / 2:
        yield (
            f"High values are underestimated: by {amount(-highest['bias'], unit)} on average at "
            f"the {counted(highest['n'], 'highest plot')}."
        )
    if assessment.headline["n"] < FEW_PLOTS:
        yield "With so few plots to test on, the error itself is uncertain."
    if warning := distance_warning(assessment):
        yield warning


def _why_no_map(findings: Findings) -> str:
    if findings.grid is None:
        return "There is no map and no total, since the study has no rasters."
    return "There is no map and no total yet: `phytomass run` makes them."


def _totals(findings: Findings, mapped: MapFindings) -> Iterator[str]:
    whole, unit = mapped.totals.iloc[0], findings.target.unit
    ground = f"the {rounded(whole['area_ha'], 4)} ha mapped in {mapped.population}"
    if unit.total_label is None:
        cause = f"'{unit.label}' is no mass or volume per area" if unit.label else "no unit is set"
        yield f"There is no total, since {cause}: see [plots] unit."
    if pd.notna(whole["note"]):
        yield f"For {ground}, there is {whole['note']}."
        return
    if unit.total_label is None:
        yield f"Mean: {_interval(findings, whole, 'mean', unit.label)} on {ground}. {_basis(whole)}"
        return
    yield (
        f"Total: {_interval(findings, whole, 'total', unit.total_label)} on {ground}, "
        f"a mean of {amount(whole['mean'], unit.label)}. {_basis(whole)}"
    )
    if whole["unmapped_ha"] > NOTABLE_GAPS * whole["area_ha"]:
        yield (
            f"With the {rounded(whole['unmapped_ha'])} ha of gaps, taken to be like the rest: "
            f"{_interval(findings, whole, 'total_with_gaps', unit.total_label)}."
        )


def _interval(findings: Findings, row: pd.Series, name: str, unit: str) -> str:
    value, span = bounded(row[name], row[f"{name}_lower"], row[f"{name}_upper"])
    return f"{value} {unit}".rstrip() + f" ({findings.level} interval {span or 'unknown'})"


def _basis(whole: pd.Series) -> str:
    if whole["estimator"] == MODEL_ASSISTED:
        return f"It is model-assisted: {whole['n_plots']:,} sample plots correct the map's bias."
    return "It is model-based: it holds only if the model is unbiased over this ground."
