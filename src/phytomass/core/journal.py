"""Record the decisions that a run makes for the user, and its warnings."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass
class Journal:
    decisions: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


_current: ContextVar[Journal | None] = ContextVar("journal", default=None)


@contextmanager
def recording(journal: Journal | None = None) -> Iterator[Journal]:
    """Collect the decisions and warnings of this thread in `journal`, or in a new one.

    Worker threads do not share the journal, so they must return their notes to the caller.
    """
    journal = journal or Journal()
    token = _current.set(journal)
    try:
        yield journal
    finally:
        _current.reset(token)


def decide(sentence: str) -> None:
    """Record a choice that was made for the user, for `run.json` and the report."""
    journal = _current.get()
    if journal is not None and sentence not in journal.decisions:
        journal.decisions.append(sentence)


def warn(sentence: str) -> None:
    """Record a warning about the results. Without a journal, issue it as a Python warning."""
    journal = _current.get()
    if journal is None:
        warnings.warn(sentence, stacklevel=2)
    elif sentence not in journal.warnings:
        journal.warnings.append(sentence)


def replay(decisions: Iterable[str], stored_warnings: Iterable[str]) -> None:
    """Record again the decisions and warnings that were stored with a cached result."""
    for sentence in decisions:
        decide(sentence)
    for sentence in stored_warnings:
        warn(sentence)
