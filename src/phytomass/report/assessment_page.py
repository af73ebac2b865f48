"""Assemble the `report.html` of a finished map that was scored against plots."""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from phytomass.estimation.totals import EBLUP
from phytomass.io import outputs
from phytomass.report.figures.models import error_figure
from phytomass.report.figures.rendering import figure_style, render
from phytomass.report.map_assessment import AssessmentFindings, assessment_verdict
from phytomass.report.page import TEMPLATES
from phytomass.report.tables.accuracy import COVERAGE, PLOTS, R2
from phytomass.report.tables.field import left_out_table
from phytomass.report.tables.report_table import Column, ReportTable
from phytomass.report.tables.totals import estimate_column, total_tables
from phytomass.report.verdict import SIMULATED
from phytomass.report.wording import labelled, rounded


def write_assessment(findings: AssessmentFindings, folder: Path) -> None:
    """Write `report.html`, which needs no other file, and its figure under `figures/`."""
    caption = (
        "The predicted value is the map's mean over the plot. A point on a grey line has no error."
    )
    if findings.stated_level:
        caption += f" Crosses are plots outside the map's {findings.stated_level} interval."
    (folder / outputs.FIGURES.name).mkdir(exist_ok=True)
    with figure_style():
        figure = error_figure(findings.predictions, findings.unit, caption)
        rendered = render(figure, folder / outputs.FIGURES.name, findings.simulated)
    page = TEMPLATES.get_template("assessment.html").render(
        findings=findings,
        verdict=[line for line in assessment_verdict(findings) if line != SIMULATED],
        simulated=SIMULATED,
        rendered=[rendered],
        accuracy=_accuracy_table(findings),
        totals=total_tables(findings, findings.totals),
        left_out=left_out_table(findings),
        methods=" ".join(_methods(findings)),
        version=version("phytomass"),
    )
    (folder / outputs.REPORT.name).write_text(page, encoding="utf-8")


def _accuracy_table(findings: AssessmentFindings) -> ReportTable:
    def column(heading: str, name: str) -> Column:
        return Column(labelled(heading, findings.unit), name, rounded)

    metrics = findings.metrics.copy()
    metrics.loc[1:, "r2"] = float("nan")  # within a narrow class, it is always near 0
    columns = [
        Column.text(labelled("Map value", findings.unit), "class"),
        PLOTS,
        column("Mean of plots", "observed_mean"),
        column("Mean of map", "map_mean"),
        estimate_column("Bias", findings.unit, "bias"),
        column("RMSE", "rmse"),
        R2,
    ]
    note = (
        f"Bias is map minus plot, with its {findings.level} confidence interval below it. The "
        "classes are of map value, because classes of plot value show a bias even in a correct map."
    )
    if metrics["stated_se"].notna().any():
        columns.append(column("Stated standard error", "stated_se"))
    if findings.stated_level:
        columns.append(COVERAGE)
        note += (
            f" Coverage is the share of plots inside the map's {findings.stated_level} interval."
        )
    caption = "Accuracy, overall and by class of map value"
    return ReportTable.of(caption, metrics, columns, note=note, highlight_first=True)


def _methods(findings: AssessmentFindings) -> Iterator[str]:
    yield (
        "Each plot was compared with the area-weighted mean of the map's pixels in it, or with one "
        "pixel if the plot is a point. We assumed that the plots were not used to make the map. "
        "All means use the plots' sampling weights."
    )
    if findings.is_design_based:
        yield (
            "The total is the sum of the map, corrected by the mean of plot minus map (the "
            "difference estimator). Its variance follows from the sampling design."
        )
    else:
        yield (
            "The totals are model-based. Their variance comes from the mean and the variogram of "
            "the map's errors at the plots, and from the share of the area that is far from them."
        )
    if (findings.totals["estimator"] == EBLUP).any():
        yield (
            "Zones with few plots have the EBLUP of a nested error regression on the map (Battese, "
            "Harter and Fuller 1988; Prasad and Rao 1990)."
        )
    yield "Areas are true ground areas, and a pixel that a boundary cuts counts by its share."
