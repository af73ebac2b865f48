"""Tables of the field data: its values, its losses, and its dates beside the imagery's."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array
from phytomass.core.errors import listing
from phytomass.core.status import USED
from phytomass.imagery.source import Source
from phytomass.report.findings import Findings
from phytomass.report.tables.table import Column, Table, whole_number
from phytomass.report.wording import labelled, on_scale_of, percent

MAX_NAMED = 300  # plots left out for one reason
YEAR = 365
STATISTICS = {"Mean": "mean", "SD": "std", "Least": "min", "Median": "median", "Greatest": "max"}


def field_tables(findings: Findings) -> Iterator[Table]:
    yield _summary(findings)
    if (densities := findings.field_tables.get("wood_density")) is not None:
        yield _density_levels(densities)


def left_out_table(findings: Findings) -> Table | None:
    lost = findings.plots[findings.plots["status"] != USED]
    if lost.empty:
        return None
    names = lost["id"]
    if "date" in lost and findings.plots["id"].duplicated().any():
        names = names + lost["date"].dt.strftime(" (%Y-%m-%d)").fillna("")
    reasons = names.groupby(lost["status"]).agg(n="size", names=lambda ids: listing(ids, MAX_NAMED))
    return Table.of(
        f"{len(lost):,} of {len(findings.plots):,} plots",
        reasons.sort_values("n", ascending=False, kind="stable").reset_index(),
        [
            Column.text("Reason", "status"),
            Column("Plots", "n", whole_number),
            Column.text("Names", "names"),
        ],
        note="plots.csv gives the status of every plot.",
    )


def date_gap_table(findings: Findings) -> Table | None:
    """None where the plots or all the sources lack dates."""
    surveyed = findings.used.get("date", pd.Series()).dropna()
    dated = [s for s in findings.sources.values() if s.dates and s.kind != "climate"]
    if surveyed.empty or not dated:
        return None
    columns = [
        Column.text("Source", "source"),
        Column.text("Its scenes", "scenes"),
        Column.text("Gap to", "to"),
        Column("Median gap (days)", "median", whole_number),
        Column("Longest gap (days)", "longest", whole_number),
        Column("Plots over a year apart", "distant", whole_number),
    ]
    return Table.of(
        f"Plots surveyed {date_span(surveyed.min(), surveyed.max())}",
        pd.DataFrame(
            [_gaps(findings, source, surveyed.to_numpy("datetime64[D]")) for source in dated]
        ),
        columns,
        note="Growth, harvest or grazing within a gap adds to the error. Where the nearest scene "
        "is cloudy at a plot, a more distant one serves. A yearly mosaic is dated at mid-year.",
    )


def date_span(first: object, last: object) -> str:
    start, end = f"{first:%Y-%m-%d}", f"{last:%Y-%m-%d}"
    return f"on {start}" if start == end else f"from {start} to {end}"


def scene_dates(findings: Findings, source: Source) -> str:
    """PALSAR gets only its years, since the day of a mosaic is nominal."""
    if findings.source_settings[source.name].sensor == "palsar":
        return f"of {listing(sorted({day.year for day in source.dates}))}"
    return date_span(min(source.dates), max(source.dates))


def _gaps(findings: Findings, source: Source, surveyed: Array) -> dict[str, object]:
    scenes = np.sort(np.array(source.dates, "datetime64[D]"))
    compared = scenes if source.varies_in_time else scenes[[len(scenes) // 2]]
    days, plots = np.unique(surveyed, return_inverse=True)
    gaps = np.abs(days[:, None] - compared).min(axis=1).astype(int)[plots]
    return {
        "source": source.name,
        "scenes": scene_dates(findings, source),
        "to": "the nearest scene" if source.varies_in_time else "the middle scene",
        "median": np.median(gaps),
        "longest": gaps.max(),
        "distant": (gaps > YEAR).sum(),
    }


def _summary(findings: Findings) -> Table:
    used = findings.used
    parts = [("All used", used["target"])]
    for key, labels in used.filter(["origin", "stratum"]).items():
        if labels.nunique() > 1:
            parts += [(f"{key} = {label}", part) for label, part in used["target"].groupby(labels)]
    frame = pd.DataFrame(
        {"plots": name, **values.agg(["size", *STATISTICS.values()])} for name, values in parts
    )
    write = on_scale_of(used["target"].mean())
    columns = [Column.text("Plots", "plots"), Column("Number", "size", whole_number)]
    columns += [Column(heading, name, write) for heading, name in STATISTICS.items()]
    return Table.of(labelled(findings.target.name, findings.unit), frame, columns, first_leads=True)


def _density_levels(densities: pd.DataFrame) -> Table:
    levels = densities.groupby("level").agg(
        species=("species", "nunique"), trees=("trees", "sum"), share=("biomass_share", "sum")
    )
    return Table.of(
        "Where wood densities came from",
        levels.sort_values("share", ascending=False).reset_index(),
        [
            Column.text("Level", "level"),
            Column("Species", "species", whole_number),
            Column("Trees", "trees", whole_number),
            Column("Share of biomass", "share", percent),
        ],
        note="wood_density.csv gives the density of each species.",
    )
