"""[plots] and [trees] tables that may list several targets, and the settings of each target."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import Field, model_validator

from phytomass.core.errors import InputError, listing
from phytomass.core.settings import Settings
from phytomass.field.settings import (
    Diameter,
    PlotFileSettings,
    PlotSettings,
    Share,
    TreeErrorSettings,
    TreeSettings,
)
from phytomass.io.settings import Codes, source_name
from phytomass.io.text import folded

MAX_TARGETS = 20
# These keys of [plots] take one value for each target.
_PER_TARGET = ("target", "unit", "per_plot", "target_se", "shared_error", "allow_negative")
_OF_ONE_TREE_TARGET = ("equation", "equation_unit", "amount", "amount_unit", "target_name")

Texts = str | Annotated[list[str], Field(min_length=1, max_length=MAX_TARGETS)] | None
AnySettings = TypeVar("AnySettings", bound=Settings)


class PlotFileTable(PlotFileSettings):
    """One file of plots, as the user describes it."""

    target: Texts = None  # type: ignore[assignment]
    """The column to map, or a list of them. Leave it out where [trees] supplies the target."""
    unit: Texts = None  # type: ignore[assignment]
    """The unit of each target, which its map keeps. A mass or volume per area also gets totals."""
    per_plot: Texts = None  # type: ignore[assignment]
    """If a target is an amount per plot or quadrat, its unit: "kg", "g" or "m3", say."""
    target_se: Texts = None  # type: ignore[assignment]
    """The column with the standard error of each plot's value, in the same unit as its target."""
    shared_error: Share | list[Share] | None = None  # type: ignore[assignment]
    """An error that all these plots share, such as that of their equation: 0.1 is 10%."""


class PlotTable(PlotFileTable, PlotSettings):
    """The field plots."""

    allow_negative: bool | list[bool] = False  # type: ignore[assignment]
    """True if the target can be below zero, as a measured change can."""
    join: list[PlotFileTable] = Field(default_factory=list, max_length=100)  # type: ignore[assignment]
    """Further plot files, each a [[plots.join]] table with its own columns, CRS and unit."""


class TreeTarget(Settings):
    """One of the targets of a tree list. Its keys replace those of [trees]."""

    equation: str | dict[str, str] | None = None
    """The equation of this target, or a table of equations by species, as under [trees]."""
    equation_unit: str | None = None
    """What your expressions give per tree: "kg", which is the default, or "m3"."""
    amount: str | None = None
    """The column of each tree's own mass or volume, in place of an equation."""
    amount_unit: str | None = None
    """The unit of that column."""
    min_diameter: Diameter | None = None
    """Leave trees with a smaller diameter, in cm, out of this target."""
    live: dict[str, Codes] | None = None
    """Count only trees with these values in these columns."""
    exclude: dict[str, Codes] | None = None
    """Leave out trees with any of these values."""
    errors: TreeErrorSettings | None = None

    @model_validator(mode="before")
    @classmethod
    def _only_an_equation(cls, given: Any) -> Any:
        return {"equation": given} if isinstance(given, str) else given


class TreeTable(TreeSettings):
    """A tree list, from which the plots' values are computed."""

    targets: dict[str, TreeTarget] = Field(default_factory=dict, max_length=MAX_TARGETS)
    """Several targets by name, in place of `equation` or `amount`. Each is an equation, as in
    `basal_area = "basal-area"`, or a table of keys."""

    @property
    def lists_targets(self) -> bool:
        return bool(self.targets)


@dataclass(frozen=True)
class TargetSettings:
    """The field data of one target."""

    plots: PlotTable | None
    trees: TreeTable | None


def split_targets(plots: PlotTable | None, trees: TreeTable | None) -> dict[str, TargetSettings]:
    """Return the settings of each target by its name. The name of a single target may be empty."""
    if trees and trees.targets:
        names = list(trees.targets)
    else:
        names = plots.target if plots and isinstance(plots.target, list) else [""]
    if len(names) > 1:
        _check_names(names)
    return {
        name: TargetSettings(
            _plots_of(plots, position, names) if plots else None,
            _trees_of(trees, name) if trees else None,
        )
        for position, name in enumerate(names)
    }


def _check_names(names: list[str]) -> None:
    keys = [folded(name) for name in names]
    if "" in keys:
        raise InputError("A target has an empty name. Name each target, or remove it.")
    if twice := [name for name, key in zip(names, keys, strict=True) if keys.count(key) > 1]:
        raise InputError(f"These targets have the same name: {listing(twice)}. List each one once.")


def _plots_of(plots: PlotTable, position: int, names: list[str]) -> PlotTable:
    join = [_with(file, "plots.join", _values_of(file, position, names)) for file in plots.join]
    return _with(plots, "plots", _values_of(plots, position, names) | {"join": join})


def _values_of(file: PlotFileTable, position: int, names: list[str]) -> dict[str, Any]:
    """Choose one target's value from each list. An empty text means that there is none."""
    values: dict[str, Any] = {}
    for key in _PER_TARGET:
        if given := getattr(file, key, None):
            listed = given if isinstance(given, list) else [given]
            if len(listed) != len(names):
                raise InputError(_wrong_length(file, key, len(listed), names))
            values[key] = None if listed[position] == "" else listed[position]
    if len(names) == 1:
        return values
    if file.expansion:
        raise InputError(
            "[plots.expansion] converts a single target. Run it in a study of its own, or give "
            "the converted values as a column."
        )
    if file.per_plot and not values["per_plot"]:
        values["area"] = None
    if file.target and not values["target"]:  # a joined file that lacks this target
        values = dict.fromkeys(values) | {"target": "", "area": None}
    # No pattern of predictors may select another target, which is measured in the field too.
    measured = [*(file.target or ()), *(file.target_se or ())]
    return values | {"ignore_columns": [*file.ignore_columns, *filter(None, measured)]}


def _wrong_length(file: PlotFileTable, key: str, count: int, names: list[str]) -> str:
    finding = f"The key {key} of {source_name(file.path)} has {count} value{'s' * (count > 1)}"
    if len(names) == 1:
        return f"{finding}, but the study has one target. Give one value, or list several targets."
    empty = {"allow_negative": "false", "shared_error": "0"}.get(key, '""')
    return (
        f"{finding}, but there are {len(names)} targets. Give a list with one value for each of "
        f"{listing(names, MAX_TARGETS)}, in that order. Write {empty} where a target has none."
    )


def _trees_of(trees: TreeTable, name: str) -> TreeTable:
    if not trees.targets:
        return trees
    shared_errors = _given(trees.errors)
    misplaced = [key for key in _OF_ONE_TREE_TARGET if key in trees.model_fields_set]
    misplaced += [f"errors.{key}" for key in ("residual", "equation") if key in shared_errors]
    if misplaced:
        raise InputError(
            f"[trees] has {listing(misplaced)} as well as [trees.targets]. Move each of these keys "
            "to the target that it describes."
        )
    own = trees.targets[name]
    amounts = [target.amount for target in trees.targets.values() if target.amount]
    changes = _given(own) | {
        "targets": {},
        "target_name": name,
        "errors": shared_errors | (_given(own.errors) if own.errors else {}),
        "ignore_columns": [*trees.ignore_columns, *amounts],
    }
    return _with(trees, f"trees.targets.{name}", changes)


def _given(settings: Settings) -> dict[str, Any]:
    """Return the keys that the user set."""
    values = {key: getattr(settings, key) for key in settings.model_fields_set}
    return {key: value for key, value in values.items() if value is not None}


def _with(settings: AnySettings, table: str, changes: dict[str, Any]) -> AnySettings:
    """Copy settings with some changes, and check them again."""
    return settings.parse(_given(settings) | changes, table=table)
