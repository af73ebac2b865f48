"""Tables of the totals by zone."""

from collections.abc import Iterator

import pandas as pd

from phytomass.report.findings import MIN_REPORTED_GAPS, Findings
from phytomass.report.tables.report_table import Column, ReportTable, whole_number
from phytomass.report.wording import labelled, percent, rounded, with_interval

ZONE = Column.text("Zone", "zone")


def total_tables(findings: Findings, totals: pd.DataFrame) -> Iterator[ReportTable]:
    if findings.confidential:  # the counts would show which zones contain plots
        totals = totals.copy()
        totals.loc[1:, ["n_plots", "plots_mean", "plots_mean_lower"]] = float("nan")
    totals = totals.fillna({"estimator": "", "note": ""})
    layouts = [
        ("Totals", *_amounts(findings, totals)),
        ("How the totals were estimated", *_estimators(findings)),
    ]
    if totals["note"].any():
        layouts[1][1].append(Column.text("Note", "note"))
    for caption, columns, note in layouts:
        yield ReportTable.of(
            caption, totals, columns, file="totals.csv", note=note, highlight_first=True
        )


def _amounts(findings: Findings, totals: pd.DataFrame) -> tuple[list[Column], str]:
    unit = findings.target.unit
    columns = [ZONE, _hectares("Mapped area", "area_ha"), _estimate("Mean", unit.label, "mean")]
    note = f"The {findings.level} confidence interval is below each estimate."
    if unit.total_label:
        columns.append(_estimate("Total", unit.total_label, "total"))
        if (totals["unmapped_ha"] > MIN_REPORTED_GAPS * totals["area_ha"]).any():
            columns.append(_estimate("Total with gaps", unit.total_label, "total_with_gaps"))
            note += " The total with gaps assumes that the unmapped area is like the mapped area."
    if unit.carbon_share(findings.carbon_fraction):
        columns += [_estimate("Carbon", "Mg", "carbon"), _estimate("CO₂", "Mg", "co2")]
        if unit.is_mass:
            note += f" Carbon is {findings.carbon_fraction:g} times the dry mass."
        note += " CO₂ is 44/12 times the carbon."
    return columns, note


def _estimators(findings: Findings) -> tuple[list[Column], str]:
    columns = [
        ZONE,
        Column.text("Estimator", "estimator"),
        Column("Plots", "n_plots", lambda n: "" if pd.isna(n) else whole_number(n)),
        _estimate("Mean of plots alone", findings.unit, "plots_mean"),
        Column(labelled("Mean of map alone", findings.unit), "map_mean", rounded),
        Column("Outside the area of applicability", "inapplicable_share", percent),
        _hectares("Unmapped area", "unmapped_ha"),
    ]
    note = (
        "The model-assisted difference estimator corrects the mean of the map by the map's errors "
        "at a probability sample of plots. The model-based estimator uses the mean of the map with "
        "no correction, and its confidence interval assumes that the model is unbiased. The mean "
        "of the plots alone has a confidence interval only if the plots are a probability sample."
    )
    return columns, note


def _hectares(heading: str, name: str) -> Column:
    return Column(
        f"{heading} (ha)", name, lambda area: rounded(round(area, 4), 4 if area >= 1 else 2)
    )


def _estimate(heading: str, unit: str, name: str) -> Column:
    sources = [name, f"{name}_lower", f"{name}_upper"]
    return Column(labelled(heading, unit), sources, lambda *ends: "\n".join(with_interval(*ends)))
