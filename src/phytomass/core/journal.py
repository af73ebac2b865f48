"""What a run decided for the user, and what it must warn them of."""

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
def recording() -> Iterator[Journal]:
    """Collect what this thread decides and warns of. Worker threads return their findings."""
    journal = Journal()
    token = _current.set(journal)
    try:
        yield journal
    finally:
        _current.reset(token)


def decide(sentence: str) -> None:
    """Record a choice made on the user's behalf, for `run.json` and the report."""
    journal = _current.get()
    if journal is not None and sentence not in journal.decisions:
        journal.decisions.append(sentence)


def warn(sentence: str) -> None:
    """Record something the user must know before trusting the results."""
    journal = _current.get()
    if journal is None:
        warnings.warn(sentence, stacklevel=2)
    elif sentence not in journal.warnings:
        journal.warnings.append(sentence)


def replay(decisions: Iterable[str], cautions: Iterable[str]) -> None:
    """Record again what was noted when a stored result was made."""
    for sentence in decisions:
        decide(sentence)
    for sentence in cautions:
        warn(sentence)
