"""Tables of the totals by zone."""

from collections.abc import Iterator

import pandas as pd

from phytomass.report.findings import MIN_REPORTED_GAPS, CommonFindings
from phytomass.report.tables.report_table import Column, ReportTable, whole_number
from phytomass.report.wording import labelled, percent, rounded, with_interval

ZONE = Column.text("Zone", "zone")


def total_tables(findings: CommonFindings, totals: pd.DataFrame) -> Iterator[ReportTable]:
    totals = totals.fillna({"estimator": "", "reason": "", "note": ""})
    layouts = [
        ("Totals", *_amounts(findings, totals)),
        ("How the totals were estimated", *_estimators(findings)),
        ("Where the uncertainty comes from", *_variance_parts(findings)),
    ]
    if "roots" in totals:
        layouts.append(("Totals with roots", *_roots(findings)))
    if totals["note"].any():
        layouts[1][1].append(Column.text("Note", "note"))
    for caption, columns, note in layouts:
        yield ReportTable.of(
            caption, totals, columns, file="totals.csv", note=note, highlight_first=True
        )


def _amounts(findings: CommonFindings, totals: pd.DataFrame) -> tuple[list[Column], str]:
    unit = findings.target.unit
    columns = [
        ZONE,
        _hectares("Mapped area", "area_ha"),
        estimate_column("Mean", unit.label, "mean"),
    ]
    note = f"The {findings.level} confidence interval is below each estimate."
    if pd.notna(date := totals["date"].iloc[0]):
        note += f" The estimates are for {date.replace('/', ' to ')}."
    if totals["unsampled_ha"].any():
        columns.insert(2, _hectares("Left out", "unsampled_ha"))
        note += " Ground whose imagery is far from that of every plot is left out."
    if unit.total_label:
        columns.append(estimate_column("Total", unit.total_label, "total"))
        if (totals["unmapped_ha"] > MIN_REPORTED_GAPS * totals["area_ha"]).any():
            columns.append(estimate_column("Total with gaps", unit.total_label, "total_with_gaps"))
            note += (
                " The total with gaps estimates the unmapped area from the plots in it. Where "
                "there are too few, it assumes that this area is like the mapped area."
            )
    if unit.carbon_share(findings.carbon_fraction):
        columns += [estimate_column("Carbon", "Mg", "carbon"), estimate_column("CO₂", "Mg", "co2")]
        if unit.is_mass:
            note += f" Carbon is {findings.carbon_fraction:g} times the dry mass."
        note += " CO₂ is 44/12 times the carbon."
    return columns, note


def _estimators(findings: CommonFindings) -> tuple[list[Column], str]:
    columns = [
        ZONE,
        Column.text("Estimator", "estimator"),
        Column("Plots", "n_plots", lambda n: "" if pd.isna(n) else whole_number(n)),
        Column.text("Reason", "reason"),
        Column("Precision", "precision_percent", lambda p: "" if pd.isna(p) else f"±{p:.1f}%"),
        estimate_column("Mean of plots alone", findings.unit, "plots_mean"),
        Column(labelled("Mean of map alone", findings.unit), "map_mean", rounded),
        Column("Outside the area of applicability", "inapplicable_share", percent),
        _hectares("Unmapped area", "unmapped_ha"),
    ]
    note = (
        "The model-assisted difference estimator corrects the mean of the map by the map's errors "
        "at a probability sample of plots. The model-based estimator corrects the map only for a "
        "bias that the plots clearly showed, and assumes that the errors elsewhere are like those "
        "at the plots. The precision is half the confidence interval, as a share of the mean. The "
        "mean of the plots alone has a confidence interval only under a sampling design."
    )
    note += (
        " The EBLUP, for zones with few plots, corrects the map with the plots of all zones, and "
        "gives extra weight to the zone's own. Its intervals hold on average over the zones."
    )
    return columns, note


def _roots(findings: CommonFindings) -> tuple[list[Column], str]:
    unit = findings.target.unit.total_label or ""
    columns = [
        ZONE,
        Column("Root-to-shoot ratio", "root_to_shoot", rounded),
        estimate_column("Roots", unit, "roots"),
        estimate_column("Total with roots", unit, "total_with_roots"),
        estimate_column("Carbon with roots", "Mg", "carbon_with_roots"),
        estimate_column("CO₂ with roots", "Mg", "co2_with_roots"),
    ]
    return columns, "The confidence intervals take the root-to-shoot ratios as exact."


def _variance_parts(findings: CommonFindings) -> tuple[list[Column], str]:
    parts = {"Sampling": "se_sampling", "Model": "se_model", "Field": "se_field"}
    columns = [Column(labelled(part, findings.unit), name, rounded) for part, name in parts.items()]
    note = (
        "These are the three parts of the standard error of the mean. Their squares add up to its "
        "variance. The sampling part comes from the choice of plots, and the model part from "
        "fitting the model. The field part comes from the errors of the plots' own values, such as "
        "those of the allometric equation. It is empty if those errors are not known."
    )
    return [ZONE, *columns], note


def _hectares(heading: str, name: str) -> Column:
    return Column(
        f"{heading} (ha)", name, lambda area: rounded(round(area, 4), 4 if area >= 1 else 2)
    )


def estimate_column(heading: str, unit: str, name: str) -> Column:
    sources = [name, f"{name}_lower", f"{name}_upper"]
    return Column(labelled(heading, unit), sources, lambda *ends: "\n".join(with_interval(*ends)))
