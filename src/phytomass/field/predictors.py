"""Choose and read the columns that a study lists as predictors."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.errors import InputError, Problems, listing, suggestion
from phytomass.io.input_table import InputTable
from phytomass.io.text import as_text, folded

_EXPORT_COLUMNS = ("", ".geo", "system:index")


def is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


def choose_predictors(
    table: InputTable, patterns: Sequence[str], target: str | None, reserved: Collection[object]
) -> list[str]:
    """Expand names and patterns to column names. Patterns skip columns that have another role."""
    taken = {folded(name) for name in [target, *reserved, *_EXPORT_COLUMNS]}
    free = [name for name in table.columns if folded(name) not in taken]
    problems, chosen = Problems(), dict[str, str]()
    for pattern in patterns:
        names = [pattern] if table.has(pattern) else _matches(pattern, free)
        if target is not None and folded(pattern) == folded(target):
            problems.add(f"'{pattern}' is the target, so it cannot be a predictor too. Remove it.")
        elif not names:
            problems.add(
                f"{table.name} has no column for the predictor '{pattern}'. "
                f"{suggestion(pattern, free)}"
            )
        elif names != [pattern]:
            journal.decide(f"The predictors '{pattern}' are: {listing(names, most=30)}.")
        for name in names:
            chosen.setdefault(as_text(table.column(name).name), name)
    problems.raise_any()
    return list(chosen.values())


def read_predictors(
    table: InputTable, names: Sequence[str], categorical: Sequence[str]
) -> pd.DataFrame:
    """Read numbers as float64 and classes as `category`. Missing values are NaN in both."""
    classes = {folded(name) for name in categorical}
    if unlisted := classes - {folded(name) for name in names}:
        raise InputError(
            f"categorical lists {listing(sorted(unlisted))}. List it in predictors too."
        )

    def read(name: str) -> object:
        if folded(name) not in classes and table.is_numeric(name):
            return table.measurements(name)
        return blanks_as_missing(table.classes(name))

    return table.read_columns({name: (name, read) for name in names})


def blanks_as_missing(labels: pd.Categorical) -> pd.Categorical:
    """Sort the classes, and turn the blank class into NaN."""
    return labels.set_categories(sorted(set(labels.categories) - {""}))


def warn_of_leakage(predictors: pd.DataFrame, target: pd.Series) -> None:
    """Warn of a predictor that is the target in another unit. Any model would look perfect."""
    if target.count() < 10:
        return
    with np.errstate(all="ignore"):
        numbers = predictors.select_dtypes("float64")
        copies = numbers.loc[:, numbers.count() >= 10].corrwith(target).abs() > 0.9999
    if copies.any():
        journal.warn(
            f"The predictor {listing(copies.index[copies])} is almost a copy of the target, so "
            "the accuracy will be overestimated. Remove it if it comes from field work."
        )


def _matches(pattern: str, columns: Sequence[str]) -> list[str]:
    """Match letter case first, so that B* does not select basal_area. Failing that, ignore it."""
    exact = [name for name in columns if fnmatchcase(name, pattern)]
    return exact or [name for name in columns if fnmatchcase(folded(name), folded(pattern))]
