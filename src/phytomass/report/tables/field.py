"""Tables of the field data: the values, the plots left out, and the survey dates."""

from collections.abc import Iterator
from dataclasses import asdict

import pandas as pd

from phytomass.core.errors import listing
from phytomass.core.status import USED
from phytomass.field.summary import density_summary, target_summary
from phytomass.imagery.date_gaps import date_gaps
from phytomass.imagery.sensors.registry import SENSORS
from phytomass.imagery.source import Source
from phytomass.report.findings import CommonFindings, Findings
from phytomass.report.tables.report_table import Column, ReportTable, whole_number
from phytomass.report.wording import column_format, labelled, percent

MAX_NAMED = 300  # plots left out for one reason
STATISTICS = {
    "mean": "Mean",
    "std": "Standard deviation",
    "min": "Minimum",
    "median": "Median",
    "max": "Maximum",
}


def field_tables(findings: Findings) -> Iterator[ReportTable]:
    yield _target_table(findings)
    if (densities := findings.field_tables.get("wood_density")) is not None:
        yield _density_table(densities)


def left_out_table(findings: CommonFindings) -> ReportTable | None:
    unused = findings.plots[findings.plots["status"] != USED]
    if unused.empty:
        return None
    names = unused["id"]
    if "date" in unused and findings.plots["id"].duplicated().any():
        names = names + unused["date"].dt.strftime(" (%Y-%m-%d)").fillna("")
    reasons = names.groupby(unused["status"]).agg(
        n="size", names=lambda ids: listing(ids, MAX_NAMED)
    )
    return ReportTable.of(
        f"{len(unused):,} of {len(findings.plots):,} plots were left out",
        reasons.sort_values("n", ascending=False, kind="stable").reset_index(),
        [
            Column.text("Reason", "status"),
            Column("Plots", "n", whole_number),
            Column.text("Names", "names"),
        ],
        note="plots.csv gives the status of every plot.",
    )


def date_gap_table(findings: Findings) -> ReportTable | None:
    """Tabulate the date gaps, or return None if the plots or all the sources have no dates."""
    surveyed = findings.used.get("date", pd.Series()).dropna()
    dated = [s for s in findings.sources.values() if s.dates and s.kind != "climate"]
    if surveyed.empty or not dated:
        return None
    columns = [
        Column.text("Source", "source"),
        Column.text("Dates of scenes", "scenes"),
        Column.text("Gap to", "to"),
        Column("Median gap (days)", "median_days", whole_number),
        Column("Longest gap (days)", "longest_days", whole_number),
        Column("Gaps over a year", "plots_over_a_year", whole_number),
    ]
    return ReportTable.of(
        f"The plots were surveyed {date_span(surveyed.min(), surveyed.max())}",
        pd.DataFrame([_gap_row(findings, source, surveyed) for source in dated]),
        columns,
        note="Growth, harvest or grazing between the survey and the scene adds to the error. If "
        "the nearest scene is cloudy at a plot, a scene from another date is used. A yearly mosaic "
        "is given the date of the middle of its year.",
    )


def date_span(first: object, last: object) -> str:
    start, end = f"{first:%Y-%m-%d}", f"{last:%Y-%m-%d}"
    return f"on {start}" if start == end else f"from {start} to {end}"


def scene_dates(findings: Findings, source: Source) -> str:
    """Give the dates of the scenes, or only the years of a yearly mosaic."""
    if SENSORS[findings.source_settings[source.name].sensor].yearly:
        return f"of {listing(sorted({day.year for day in source.dates}))}"
    return date_span(min(source.dates), max(source.dates))


def _gap_row(findings: Findings, source: Source, surveyed: pd.Series) -> dict[str, object]:
    return {
        "source": source.name,
        "scenes": scene_dates(findings, source),
        "to": "the nearest scene" if source.varies_in_time else "the middle scene",
        **asdict(date_gaps(source, surveyed)),
    }


def _target_table(findings: Findings) -> ReportTable:
    write = column_format(findings.used["target"].abs().mean())
    columns = [Column.text("Plots", "plots"), Column("Number", "size", whole_number)]
    columns += [Column(heading, name, write) for name, heading in STATISTICS.items()]
    caption = labelled(findings.target.name, findings.unit)
    return ReportTable.of(caption, target_summary(findings.used), columns, highlight_first=True)


def _density_table(densities: pd.DataFrame) -> ReportTable:
    return ReportTable.of(
        "Where the wood densities came from",
        density_summary(densities),
        [
            Column.text("Level", "level"),
            Column("Species", "species", whole_number),
            Column("Trees", "trees", whole_number),
            Column("Share of biomass", "share", percent),
        ],
        note="wood_density.csv gives the density of each species.",
    )
