"""Field data of any kind, as one table of plots."""

from dataclasses import dataclass, replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
from pyproj import CRS

from phytomass.core import journal
from phytomass.core.errors import InputError, Problems, listing
from phytomass.core.status import USED
from phytomass.core.target import NO_LOWER_BOUND, Target
from phytomass.core.units import Unit
from phytomass.field.joining import join_plot_files
from phytomass.field.plot_file import PlotFile, SharedOptions, read_plot_file
from phytomass.field.predictors import warn_of_leaks
from phytomass.field.settings import PlotFileSettings, PlotSettings, TreeSettings
from phytomass.field.tally import UNITS, tally, visits
from phytomass.field.targets import check_amounts, factor, screen_outliers
from phytomass.field.trees import TreeList, read_trees
from phytomass.io.settings import source_name

COLUMNS = ["id", "x", "y", "target", "status"]
OPTIONAL_COLUMNS = ["group", "date", "stratum", "fold", "origin", "measured"]
NO_TARGET, NO_COORDINATES = "no target", "no coordinates"
_TREE_TARGETS = {"kg": "biomass", "m3": "volume", "m2": "basal area"}


@dataclass(frozen=True)
class Plots:
    """Every input plot, used or not. `table`, `predictors` and `footprints` share one index."""

    table: pd.DataFrame  # `COLUMNS`, then those of `OPTIONAL_COLUMNS` that apply
    predictors: pd.DataFrame  # float64 or category, with NaN in the gaps
    crs: CRS | None
    footprints: gpd.GeoSeries | None  # points, or polygons that are true on the ground
    target: Target
    files: tuple[Path, ...]
    reports: dict[str, pd.DataFrame]  # further tables to write, such as each tree's status


def load_plots(
    plots: PlotSettings | None,
    trees: TreeSettings | None,
    *,
    fold_column: str | None = None,
    need_target: bool = True,
) -> Plots:
    """Read and check the field data, reporting independent problems together."""
    files: list[PlotFileSettings] = [plots, *plots.join] if plots else []
    problems, surveys, tree_list = Problems(), [], None
    with problems.gather():
        _check_keys(plots, trees, fold_column, need_target)
    if plots:
        options = SharedOptions(
            plots.predictors, plots.categorical, fold_column, need_target, plots.allow_negative
        )
        for file in files:
            with problems.gather():
                surveys.append(read_plot_file(file, options))
    if trees and (need_target or plots is None):
        with problems.gather():
            tree_list = read_trees(trees)
    problems.raise_any()
    if tree_list:
        surveys[:1] = [_from_trees(tree_list, surveys[0] if surveys else None)]
    survey = join_plot_files(surveys, files) if len(surveys) > 1 else surveys[0]
    finished = finish_plots(survey, plots, _target_name(plots, tree_list), need_target)
    paths = [file.path for file in files] + ([trees.path, trees.density_table] if trees else [])
    return replace(finished, files=tuple(path for path in paths if isinstance(path, Path)))


def finish_plots(
    file: PlotFile, settings: PlotSettings | None, target_name: str, need_target: bool
) -> Plots:
    """Run the checks that need all plots together, and give each plot its final status."""
    rows = _with_status(file, settings, need_target)
    footprints = gpd.GeoSeries(rows["footprint"]).rename(None) if "footprint" in rows else None
    lower_bound = NO_LOWER_BOUND if settings and settings.allow_negative else 0.0
    return Plots(
        table=rows.reindex(columns=COLUMNS + [name for name in OPTIONAL_COLUMNS if name in rows]),
        predictors=file.predictors.reset_index(drop=True),
        crs=None if footprints is None else footprints.crs,
        footprints=footprints,
        target=Target(target_name, Unit.parse(file.unit), lower_bound),
        files=(),
        reports=file.reports,
    )


def _check_keys(
    plots: PlotSettings | None,
    trees: TreeSettings | None,
    fold_column: str | None,
    need_target: bool,
) -> None:
    if plots is None:
        if trees is None:
            raise InputError("The study has no field data. Add a [plots] or a [trees] table.")
        if fold_column:
            raise InputError("fold_column names a column of the plots. Add a [plots] table.")
        return
    if trees and (plots.target or plots.expansion or plots.per_plot or plots.quadrats):
        raise InputError(
            "[trees] computes the target, so [plots] takes no target, per_plot, quadrats or "
            "expansion. Remove those, or the [trees] table."
        )
    if plots.allow_negative and (trees or any(file.expansion for file in [plots, *plots.join])):
        raise InputError(
            "allow_negative is for a measured change, but [trees] and expansion give a stock, "
            "which cannot be negative. Remove allow_negative."
        )
    if trees and plots.id is None:
        raise InputError("[plots] needs the key id, to tell which plot each tree belongs to.")
    for file in plots.join if trees else [plots, *plots.join]:
        if need_target and file.target is None:
            raise InputError(
                f"No target is named for {source_name(file.path)}. "
                "Set target to the column to map, or add a [trees] table."
            )
    if plots.design == "stratified" and plots.stratum is None and need_target:
        raise InputError('design = "stratified" needs the key stratum, naming that column.')


def _from_trees(trees: TreeList, listed: PlotFile | None) -> PlotFile:
    if listed is None:
        rows = visits(trees).assign(area=np.nan, status=USED)
        listed = PlotFile(rows, pd.DataFrame(index=rows.index), "")
    rows, reports = tally(trees, listed.rows.assign(source=listed.rows.index))
    unit = UNITS[trees.unit][0]
    check_amounts(rows, unit, trees.table.name)
    rows["target"] *= factor(unit, listed.unit or unit, "the tree list")
    predictors = listed.predictors.loc[rows["source"]].reset_index(drop=True)
    return PlotFile(rows, predictors, listed.unit or unit, reports)


def _with_status(survey: PlotFile, plots: PlotSettings | None, need_target: bool) -> pd.DataFrame:
    rows = survey.rows.reset_index(drop=True)
    rows["target"] = rows["target"].mask(rows["status"] == "filtered out")
    for column, reason in (("target", NO_TARGET), ("x", NO_COORDINATES)):
        if column in rows and (need_target or column != "target"):
            lacking = rows[column].isna() & (rows["status"] == USED)
            rows.loc[lacking, "status"] = reason
            if lacking.any():
                journal.warn(f"Plots with {reason} were left out: {listing(rows['id'][lacking])}.")
    if plots is None or not need_target:
        return rows if plots else _with_visits_grouped(rows, by_position=False)
    if plots.target:
        check_amounts(rows, survey.unit, source_name(plots.path))
    if Unit.parse(survey.unit).total_label is None:
        named = f"'{survey.unit}' is not a known mass or volume per area"
        journal.decide(
            f"There are no totals, because {named if survey.unit else 'unit is not set'}."
        )
    if plots.outliers is not None:
        rows = screen_outliers(rows, plots.outliers)
    warn_of_leaks(survey.predictors.reset_index(drop=True), rows["target"])
    return _with_visits_grouped(rows, by_position=plots.id is None and "fold" not in rows)


def _with_visits_grouped(rows: pd.DataFrame, *, by_position: bool) -> pd.DataFrame:
    """Visits to one plot share a group, so that no fold is tested on a plot it has learnt."""
    for label in ("group", "fold"):
        if label in rows and (split := rows.groupby("id")[label].transform("nunique") > 1).any():
            raise InputError(
                f"Visits to plot {listing(rows['id'][split].unique())} differ in their {label}, "
                f"but must stay together. Give each plot one {label}."
            )
    if "group" in rows or "date" not in rows:
        return rows
    plot = rows["id"]
    if by_position and "x" in rows:
        plot = rows.groupby(["x", "y"])["id"].transform("first").fillna(plot)
    if not plot.duplicated().any():
        return rows
    basis = "position" if by_position else "id"
    journal.decide(f"Rows with the same {basis} are visits to one plot, and share a fold.")
    return rows.assign(group=plot)


def _target_name(plots: PlotSettings | None, trees: TreeList | None) -> str:
    if trees:
        return _TREE_TARGETS[trees.unit]
    return plots.target if plots and plots.target and not plots.expansion else "biomass"
