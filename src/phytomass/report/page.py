"""Assembling `report.html` and its figures."""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from phytomass.report import accuracy_tables, field_tables, model_figures, plot_figures, wording
from phytomass.report.chart import Chart
from phytomass.report.findings import Findings
from phytomass.report.map_figures import kriging_chart, map_chart
from phytomass.report.method_figures import method_charts
from phytomass.report.methods import methods, references
from phytomass.report.overview import Overview
from phytomass.report.rendering import Picture, house_style, render
from phytomass.report.total_tables import total_tables
from phytomass.report.verdict import SIMULATED, verdict
from phytomass.report.viewer import Viewer

TEMPLATES = Environment(
    loader=PackageLoader("phytomass.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_report(findings: Findings, folder: Path) -> None:
    """Write `report.html`, which needs no other file, and its figures under `figures/`."""
    mapped, grid, paragraph = findings.map, findings.grid, methods(findings)
    overview = Overview.read(mapped.path, grid, findings) if mapped and grid else None
    page = TEMPLATES.get_template("report.html").render(
        findings=findings,
        verdict=[line for line in verdict(findings) if line != SIMULATED],
        simulated=SIMULATED,
        viewer=overview and Viewer.of(overview, findings),
        pictures=_pictures(findings, overview, folder / "figures"),
        tables=_tables(findings),
        methods=paragraph,
        references=references(paragraph),
        protocol=wording.protocol_name(findings.assessment.headline["validation"]),
        version=version("phytomass"),
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def _tables(findings: Findings) -> dict[str, object]:
    return {
        "field": field_tables.field_tables(findings),
        "overall": accuracy_tables.overall_table(findings),
        "classes": accuracy_tables.class_tables(findings),
        "models": accuracy_tables.comparison_tables(findings),
        "totals": total_tables(findings, findings.map.totals) if findings.map else (),
        "left_out": field_tables.left_out_table(findings),
        "date_gaps": field_tables.date_gap_table(findings),
    }


def _pictures(
    findings: Findings, overview: Overview | None, folder: Path
) -> dict[str, list[Picture]]:
    """By section of the page."""
    folder.mkdir(exist_ok=True)
    with house_style():
        sections = {
            "map": [map_chart(overview)] if overview else [],
            "field": [plot_figures.field_chart(findings)],
            "accuracy": [model_figures.accuracy_chart(findings)],
            "models": model_figures.comparison_charts(findings),
            "folds": plot_figures.fold_charts(findings),
            "explanation": _explanation(findings, overview),
        }
        return {
            section: [render(chart, folder, findings.simulated) for chart in charts]
            for section, charts in sections.items()
        }


def _explanation(findings: Findings, overview: Overview | None) -> Iterator[Chart]:
    assessment, mapped = findings.assessment, findings.map
    yield from model_figures.importance_charts(findings)
    yield from method_charts(assessment.candidates[0].estimator, assessment.X, findings.unit)
    # The two maps differ most at the plots.
    if overview and mapped and mapped.without_kriging and not findings.confidential:
        yield kriging_chart(mapped, overview)
