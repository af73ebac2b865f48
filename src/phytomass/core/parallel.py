"""Running independent tasks on threads, with a progress bar on a terminal."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


@contextmanager
def progress_bar(label: str | None, total: int) -> Iterator[Callable[[], None]]:
    """Give a function that counts one step. The bar shows only with a label and a terminal."""
    console = Console(stderr=True)
    if label is None or not console.is_terminal:
        yield lambda: None
        return
    with Progress(console=console, transient=True, speed_estimate_period=600) as progress:
        bar = progress.add_task(label, total=total)
        yield lambda: progress.advance(bar)


@contextmanager
def thread_pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    """A pool whose waiting tasks are cancelled by a failure or an interruption."""
    # OpenMP keeps its limit per thread, so each worker must set its own.
    pool = ThreadPoolExecutor(workers, initializer=_limit_openmp)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _limit_openmp() -> None:
    threadpool_limits(1, "openmp")


def thread_map(
    task: Callable[[Item], Outcome], items: Sequence[Item], workers: int, label: str | None = None
) -> list[Outcome]:
    """Apply `task` to every item, and return the outcomes in order."""
    with progress_bar(label, len(items)) as advance, thread_pool(workers) as pool:

        def counted(item: Item) -> Outcome:
            outcome = task(item)
            advance()
            return outcome

        return list(map(counted, items) if workers == 1 else pool.map(counted, items))
