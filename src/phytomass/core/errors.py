"""The error that bad input raises, and helpers for writing its messages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the file, the row or key, and the remedy."""


class Problems:
    """Collects the errors of independent checks, so that the user sees all of them at once."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def add(self, message: str) -> None:
        if message not in self.messages:
            self.messages.append(message)

    @contextmanager
    def gather(self) -> Iterator[None]:
        """Record an InputError that the block raises, and continue after the block."""
        try:
            yield
        except InputError as error:
            self.add(str(error))

    def raise_any(self) -> None:
        """Raise one InputError with a line for each problem, if there are any."""
        if self.messages:
            raise InputError("\n".join(self.messages))


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join the first `most` items with commas, and say how many more there are."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the most similar choice, or else lists the choices."""
    by_lower_case = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(word.casefold(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    return f"Choose from: {listing(by_lower_case.values(), most=20)}."
