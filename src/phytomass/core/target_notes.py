"""Do the same work for each of several targets, and say which target each message is about."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from phytomass.core import journal
from phytomass.core.errors import InputError

Result = TypeVar("Result")


class TargetNotes:
    """Keeps one journal for each target."""

    def __init__(self, names: Iterable[str]) -> None:
        self.journals = {name: journal.Journal() for name in names}

    def each(self, work: Callable[[str], Result]) -> dict[str, Result]:
        """Call `work` with each target's name, and raise the errors of all targets together."""
        results, errors = {}, {name: list[str]() for name in self.journals}
        for name, notes in self.journals.items():
            try:
                with journal.recording(notes):
                    results[name] = work(name)
            except InputError as error:
                errors[name] = str(error).splitlines()
        if any(errors.values()):
            raise InputError("\n".join(with_target_names(errors)))
        return results

    def share(self, shared: journal.Journal) -> None:
        """Give every target the notes of work that was done for all of them."""
        self.each(lambda _: journal.replay(shared.decisions, shared.warnings))

    def publish(self) -> None:
        """Record the notes of all targets in the current journal."""
        decisions = with_target_names(
            {name: notes.decisions for name, notes in self.journals.items()}
        )
        warnings = with_target_names(
            {name: notes.warnings for name, notes in self.journals.items()}
        )
        journal.replay(decisions, warnings)


def with_target_names(sentences: Mapping[str, Sequence[str]]) -> list[str]:
    """Start each sentence with its target's name, unless all targets have that sentence.

    >>> with_target_names({"agb": ["Both.", "One."], "volume": ["Both."]})
    ['Both.', 'agb: One.']
    """
    common = set.intersection(*map(set, sentences.values()))
    lines = (
        sentence if sentence in common else f"{name}: {sentence}"
        for name, own in sentences.items()
        for sentence in own
    )
    return list(dict.fromkeys(lines))
