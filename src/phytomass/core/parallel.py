"""Running independent tasks on threads, with a progress bar on a terminal."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def with_progress(items: Iterable[Item], label: str | None, total: int) -> Iterator[Item]:
    """Show a bar with the time remaining, if there is a label and a terminal to show it on."""
    console = Console(stderr=True)
    if label is None or not console.is_terminal:
        return iter(items)
    return iter(track(items, label, total, console=console, transient=True))


def thread_map(
    task: Callable[[Item], Outcome], items: Sequence[Item], workers: int, label: str | None = None
) -> list[Outcome]:
    """Apply `task` to every item, in order. A failure cancels the tasks not yet begun."""
    if workers == 1:
        return [task(item) for item in with_progress(items, label, len(items))]
    pool = ThreadPoolExecutor(workers)
    try:
        return list(with_progress(pool.map(task, items), label, len(items)))
    finally:
        pool.shutdown(cancel_futures=True)
