"""Tables of held-out accuracy."""

from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd

from phytomass.report.findings import Findings
from phytomass.report.tables.table import Column, Table, whole_number
from phytomass.report.wording import (
    MISSING,
    joined,
    labelled,
    on_scale_of,
    percent,
    protocol_name,
    protocol_title,
    rounded,
    two_decimals,
)

MAX_FOLDS = 30
PLOTS, COVERAGE = Column("Plots", "n", whole_number), Column("Coverage", "coverage", percent)
R2 = Column("R²", "r2", two_decimals)
MODEL = [Column.text("Model", "model"), Column.text("Features", "features")]
VALIDATION = Column.text("Validation", "validation", protocol_title)


def overall_table(findings: Findings) -> Table:
    metrics = findings.assessment.metrics
    headline = findings.assessment.headline
    own = (metrics["model"] == headline["model"]) & (metrics["features"] == headline["features"])
    rmse, mae, bias = _errors(findings, "RMSE", "MAE", "Bias")
    relative = Column("RMSE ÷ mean", "rmse_percent", _percentage)
    columns = [VALIDATION, PLOTS, rmse, relative, R2, mae, bias]
    columns += [Column("MAPE", "mape", _percentage), Column("LCCC", "lccc", two_decimals)]
    columns += [Column("RPD", "rpd", two_decimals), COVERAGE]
    note = (
        "All folds are pooled. R² is 1 less the mean squared error over the observed variance, "
        "not a squared correlation. Bias is predicted less observed. MAPE is the mean error "
        "relative to the observed value, LCCC Lin's concordance, and RPD the observed SD over the "
        f"RMSE. Coverage is the share of plots inside their {findings.level} interval."
    )
    caption = "The delivered model"
    return Table.of(caption, metrics[own], columns, file="metrics.csv", note=note, first_leads=True)


def class_tables(findings: Findings) -> Iterator[Table]:
    classes = dict(iter(findings.assessment.classes.groupby("by")))
    scores = [PLOTS, *_errors(findings, "RMSE", "Bias"), COVERAGE]
    notes = {
        "predicted": f"In every class, bias should be near 0 and coverage near {findings.level}.",
        "observed": "Any imperfect model overestimates the lowest plots and underestimates the "
        "highest, and its intervals miss them more often.",
    }
    write = partial(_range, write=on_scale_of(findings.assessment.y.mean()))
    for by, note in notes.items():
        span = Column.text(labelled(by.capitalize(), findings.unit), "class", write)
        yield Table.of(f"By {by} value", classes[by], [span, *scores], note=note)
    if 1 < len(classes["fold"]) <= MAX_FOLDS:
        fold = Column.text("Fold", "class", _fold_names(findings).__getitem__)
        yield Table.of("By fold", classes["fold"], [fold, *scores])


def comparison_tables(findings: Findings) -> Iterator[Table]:
    assessment = findings.assessment
    rmse, mae, bias = _errors(findings, "RMSE", "MAE", "Bias")
    relative = Column("RMSE, delivered = 1", "rmse", lambda value: _ratio(value, findings))
    yield Table.of(
        f"Every model, by {protocol_name(assessment.headline['validation'])}",
        assessment.model_metrics,
        [*MODEL, rmse, relative, R2, mae, bias, COVERAGE],
        file="metrics.csv",
        first_leads=True,
    )
    if len(assessment.folds) > 1:
        yield _by_protocol(findings)
    if assessment.comparisons is not None:
        yield _paired_tests(findings, assessment.comparisons)


def _by_protocol(findings: Findings) -> Table:
    assessment, keys = findings.assessment, ["model", "features"]
    rmse = assessment.metrics.pivot_table("rmse", keys, "validation")
    write = on_scale_of(assessment.headline["rmse"])
    return Table.of(
        labelled("RMSE under each protocol", findings.unit),
        assessment.model_metrics[keys].join(rmse, on=keys),
        [*MODEL, *(Column(protocol_title(name), name, write) for name in assessment.folds)],
        file="metrics.csv",
        note=" ".join(_protocol_notes(findings)),
        first_leads=True,
    )


def _protocol_notes(findings: Findings) -> Iterator[str]:
    folds = findings.assessment.folds
    counts = joined(f"{each.max() + 1:,}" for each in folds.values())
    yield f"The first column of figures is the headline's. The columns have {counts} folds."
    if "regions" in folds:
        yield "Regions are the plots' origins if there are several, and otherwise two clusters."
    if "periods" in folds:
        yield "Periods are the earlier and the later surveys."


def _paired_tests(findings: Findings, tests: pd.DataFrame) -> Table:
    write = on_scale_of(findings.assessment.headline["rmse"])
    columns = [
        *MODEL,
        VALIDATION,
        Column("Pairs", "pairs", whole_number),
        Column(labelled("Excess MAE", findings.unit), "excess_mae", write),
        Column("p, t-test", "t_test_p", _p_value),
        Column("p, Wilcoxon", "wilcoxon_p", _p_value),
    ]
    note = (
        "A positive excess favours the delivered model. A pair is a plot or a group of plots. "
        "The p-values are not corrected for the number of tests."
    )
    caption = "Paired tests against the delivered model"
    return Table.of(caption, tests, columns, file="comparisons.csv", note=note)


def _errors(findings: Findings, *measures: str) -> list[Column]:
    write = on_scale_of(findings.assessment.headline["rmse"])
    return [Column(labelled(name, findings.unit), name.lower(), write) for name in measures]


def _fold_names(findings: Findings) -> dict[str, str]:
    """From a fold's number to its name in `predictions.csv`."""
    assessment = findings.assessment
    numbers = assessment.folds[assessment.headline["validation"]]
    names = assessment.predictions["fold"].groupby(numbers[numbers >= 0]).first()
    return {str(number): str(name) for number, name in names.items()}


def _range(label: str, write: Callable[[float], str]) -> str:
    ends = (write(float(end)) for end in label.split(" to "))
    return "\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}".join(ends)


def _ratio(rmse: float, findings: Findings) -> str:
    delivered = findings.assessment.headline["rmse"]
    return f"{rmse / delivered:.3f}" if delivered else MISSING


def _percentage(value: float) -> str:
    return percent(value / 100)


def _p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else rounded(p, 2)
