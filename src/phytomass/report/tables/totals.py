"""Tables of the totals by zone."""

from collections.abc import Iterator

import pandas as pd

from phytomass.report.findings import NOTABLE_GAPS, Findings
from phytomass.report.tables.table import Column, Table, whole_number
from phytomass.report.wording import bounded, labelled, percent, rounded

ZONE = Column.text("Zone", "zone")


def total_tables(findings: Findings, totals: pd.DataFrame) -> Iterator[Table]:
    if findings.confidential:  # the zones that hold plots would tell where those lie
        totals = totals.copy()
        totals.loc[1:, ["n_plots", "plots_mean", "plots_mean_lower"]] = float("nan")
    totals = totals.fillna({"estimator": "", "note": ""})
    layouts = [("Totals", *_amounts(findings, totals)), ("What they rest on", *_basis(findings))]
    if totals["note"].any():
        layouts[1][1].append(Column.text("Note", "note"))
    for caption, columns, note in layouts:
        yield Table.of(caption, totals, columns, file="totals.csv", note=note, first_leads=True)


def _amounts(findings: Findings, totals: pd.DataFrame) -> tuple[list[Column], str]:
    unit = findings.target.unit
    columns = [ZONE, _hectares("Mapped", "area_ha"), _estimate("Mean", unit.label, "mean")]
    note = f"Beneath each estimate is its {findings.level} interval."
    if unit.total_label:
        columns.append(_estimate("Total", unit.total_label, "total"))
        if (totals["unmapped_ha"] > NOTABLE_GAPS * totals["area_ha"]).any():
            columns.append(_estimate("With gaps", unit.total_label, "total_with_gaps"))
            note += " Gaps are taken to be like the mapped ground."
    if unit.is_mass:
        columns += [_estimate("Carbon", "Mg", "carbon"), _estimate("CO₂", "Mg", "co2")]
        note += f" Carbon is {findings.carbon_fraction:g} of dry mass, and CO₂ 44/12 of carbon."
    return columns, note


def _basis(findings: Findings) -> tuple[list[Column], str]:
    columns = [
        ZONE,
        Column.text("Estimator", "estimator"),
        Column("Plots", "n_plots", lambda n: "" if pd.isna(n) else whole_number(n)),
        _estimate("Mean of plots alone", findings.unit, "plots_mean"),
        Column(labelled("Mean of map alone", findings.unit), "map_mean", rounded),
        Column("Unlike any plot", "inapplicable_share", percent),
        _hectares("Unmapped", "unmapped_ha"),
    ]
    note = (
        "A model-assisted mean is the map's, corrected by its errors at a probability sample of "
        "plots. A model-based mean is the map's own, and its interval assumes an unbiased model. "
        "The plots alone have an interval only where they are a probability sample."
    )
    return columns, note


def _hectares(heading: str, name: str) -> Column:
    return Column(
        f"{heading} (ha)", name, lambda area: rounded(round(area, 4), 4 if area >= 1 else 2)
    )


def _estimate(heading: str, unit: str, name: str) -> Column:
    sources = [name, f"{name}_lower", f"{name}_upper"]
    return Column(labelled(heading, unit), sources, lambda *ends: "\n".join(bounded(*ends)))
