"""Work that several models have in common on one training set is done once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

from phytomass.core import journal

Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")

_memo: ContextVar[dict[object, Any] | None] = ContextVar("memo", default=None)


@contextmanager
def shared_work() -> Iterator[None]:
    """Within this block, and on this thread, `shared` functions remember their results."""
    outer = _memo.get()
    token = _memo.set({} if outer is None else outer)
    try:
        yield
    finally:
        _memo.reset(token)


def shared(work: Callable[Arguments, Outcome]) -> Callable[Arguments, Outcome]:
    """Mark a pure function whose arguments are each told apart by their `repr`."""

    @wraps(work)
    def remembering(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Outcome:
        memo = _memo.get()
        if memo is None:
            return work(*args, **kwargs)
        key = (work, repr(args), repr(kwargs))
        if key not in memo:
            with journal.recording() as notes:
                memo[key] = work(*args, **kwargs), notes
        outcome, notes = memo[key]
        journal.replay(notes.decisions, notes.warnings)
        return cast("Outcome", outcome)

    return remembering
