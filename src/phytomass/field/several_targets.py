"""Combine the plots of several targets. Every target has the same rows, in the same order."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce

import pandas as pd

from phytomass.core.columns import FIELD_ERRORS
from phytomass.core.errors import InputError, listing
from phytomass.core.status import USED
from phytomass.field.plots import COLUMNS, OPTIONAL_COLUMNS, Plots
from phytomass.io.text import folded

OWN_COLUMNS = ["target", "status", *FIELD_ERRORS]  # of a table of plots; they differ by target
_RESERVED = {*COLUMNS, *OPTIONAL_COLUMNS, "valid_share", "geometry"}


def with_any_target(targets: Iterable[Plots]) -> Plots:
    """Return plots that are used if any target uses them. Their `target` is the first target."""
    return reduce(_merged, targets)


def _merged(first: Plots, other: Plots) -> Plots:
    assert first.table["id"].equals(other.table["id"])
    added = (first.table["status"] != USED) & (other.table["status"] == USED)
    table, footprints = first.table.copy(), first.footprints
    table.loc[added, ["x", "y", "status"]] = other.table.loc[added, ["x", "y", "status"]]
    if footprints is not None:
        footprints = footprints.copy()
        footprints[added] = other.footprints[added]  # type: ignore[index]
    predictors = pd.concat([first.predictors[~added], other.predictors[added]]).sort_index()
    return replace(first, table=table, footprints=footprints, predictors=predictors, reports={})


def columns_of(name: str) -> dict[str, str]:
    """Return the names that one target's own columns have in a table of several targets.

    >>> [columns_of("agb")[column] for column in ("target", "status", "target_se")]
    ['agb', 'agb_status', 'agb_se']
    """
    stem = f"target_{name}" if folded(name) in _RESERVED else name
    others = {column: f"{stem}_{column.removeprefix('target_')}" for column in OWN_COLUMNS}
    return others | {"target": stem}


def side_by_side(shared: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Join the tables of several targets. `shared` is the table of `with_any_target`."""
    own = [
        table.filter(OWN_COLUMNS).rename(columns=columns_of(name)) for name, table in tables.items()
    ]
    common = shared.drop(columns=["target", *FIELD_ERRORS], errors="ignore")
    joined = pd.concat([common, *own], axis="columns")
    if len(twice := joined.columns[joined.columns.duplicated()]):
        raise InputError(
            f"The table of plots would have two columns called {listing(twice)}, because of the "
            "names of the targets. Rename one of the targets."
        )
    return joined


def stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Put the rows of several targets in one table, with the target's name as the first column."""
    return pd.concat(tables, names=["target"]).reset_index(level=0).reset_index(drop=True)
