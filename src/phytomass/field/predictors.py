"""The columns that a study lists as predictors."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.errors import InputError, Problems, listing, suggestion
from phytomass.io.input_table import InputTable
from phytomass.io.text import as_text, folded

_BOOKKEEPING = ("", ".geo", "system:index")


def is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


def choose_predictors(
    table: InputTable, patterns: Sequence[str], target: str | None, reserved: Collection[object]
) -> list[str]:
    """Names and globs as column names. A glob passes over the columns that have another role."""
    closed = {folded(name) for name in [target, *reserved, *_BOOKKEEPING]}
    free = [name for name in table.columns if folded(name) not in closed]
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
    """Numbers as float64 and classes as `category`, with NaN in the gaps of both."""
    classes = {folded(name) for name in categorical}
    if strays := classes - {folded(name) for name in names}:
        raise InputError(f"categorical lists {listing(sorted(strays))}. List it in predictors too.")

    def read(name: str) -> object:
        if folded(name) not in classes and table.is_numeric(name):
            return table.measurements(name)
        return with_gaps(table.classes(name))

    return table.gather({name: (name, read) for name in names})


def with_gaps(labels: pd.Categorical) -> pd.Categorical:
    """Sorted classes, with NaN for the blank one."""
    return labels.set_categories(sorted(set(labels.categories) - {""}))


def warn_of_leaks(predictors: pd.DataFrame, target: pd.Series) -> None:
    """A column that is the target in another unit would make any model look perfect."""
    if target.count() < 10:
        return
    with np.errstate(all="ignore"):
        numbers = predictors.select_dtypes("float64")
        copies = numbers.loc[:, numbers.count() >= 10].corrwith(target).abs() > 0.9999
    if copies.any():
        journal.warn(
            f"The predictor {listing(copies.index[copies])} is all but a copy of the target, so "
            "the accuracy will be too good to be true. Remove it if it comes from field work."
        )


def _matches(pattern: str, columns: Sequence[str]) -> list[str]:
    """Letter case counts if it can, so that B* does not take in basal_area."""
    exact = [name for name in columns if fnmatchcase(name, pattern)]
    return exact or [name for name in columns if fnmatchcase(folded(name), folded(pattern))]
