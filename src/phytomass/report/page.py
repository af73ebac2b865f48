"""Assembling `report.html` and its figures."""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from phytomass.models.candidates import PLAIN_FOREST
from phytomass.report import distances, wording
from phytomass.report.figures import models, plots
from phytomass.report.figures.chart import Chart
from phytomass.report.figures.maps import kriging_chart, map_chart
from phytomass.report.figures.rendering import Picture, house_style, render
from phytomass.report.figures.steps import step_charts
from phytomass.report.findings import Findings
from phytomass.report.methods import methods, references
from phytomass.report.overview import Overview
from phytomass.report.tables import accuracy, field
from phytomass.report.tables.totals import total_tables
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
        distances=distances,
        simulated=SIMULATED,
        plain_forest=PLAIN_FOREST,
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
        "field": field.field_tables(findings),
        "overall": accuracy.overall_table(findings),
        "classes": accuracy.class_tables(findings),
        "models": accuracy.comparison_tables(findings),
        "totals": total_tables(findings, findings.map.totals) if findings.map else (),
        "left_out": field.left_out_table(findings),
        "date_gaps": field.date_gap_table(findings),
    }


def _pictures(
    findings: Findings, overview: Overview | None, folder: Path
) -> dict[str, list[Picture]]:
    """By section of the page."""
    folder.mkdir(exist_ok=True)
    with house_style():
        sections = {
            "map": [map_chart(overview)] if overview else [],
            "field": [plots.field_chart(findings)],
            "accuracy": [models.accuracy_chart(findings)],
            "models": models.comparison_charts(findings),
            "folds": plots.fold_charts(findings),
            "explanation": _explanation(findings, overview),
        }
        return {
            section: [render(chart, folder, findings.simulated) for chart in charts]
            for section, charts in sections.items()
        }


def _explanation(findings: Findings, overview: Overview | None) -> Iterator[Chart]:
    assessment, mapped = findings.assessment, findings.map
    yield from models.importance_charts(findings)
    yield from step_charts(assessment.candidates[0].estimator, assessment.X, findings.unit)
    # The two maps differ most at the plots.
    if overview and mapped and mapped.without_kriging and not findings.confidential:
        yield kriging_chart(mapped, overview)
