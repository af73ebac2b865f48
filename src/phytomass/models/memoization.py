"""Memoization, so that work which several models have in common is done only once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

from phytomass.core import journal

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_memo: ContextVar[dict[object, Any] | None] = ContextVar("memo", default=None)


@contextmanager
def shared_work() -> Iterator[None]:
    """Make `memoized` functions remember their results, inside this block and on this thread."""
    outer = _memo.get()
    token = _memo.set({} if outer is None else outer)
    try:
        yield
    finally:
        _memo.reset(token)


def memoized(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Remember the results and the notes of a function, inside a `shared_work` block.

    The function must be pure, and different arguments must have different values of `repr`.
    """

    @wraps(function)
    def lookup(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        memo = _memo.get()
        if memo is None:
            return function(*args, **kwargs)
        key = (function, repr(args), repr(kwargs))
        if key not in memo:
            with journal.recording() as notes:
                memo[key] = function(*args, **kwargs), notes
        result, notes = memo[key]
        journal.replay(notes.decisions, notes.warnings)
        return cast("Result", result)

    return lookup
