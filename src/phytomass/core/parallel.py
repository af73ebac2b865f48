"""Run independent tasks on threads, with a progress bar on a terminal."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def progress_bar(label: str | None, total: int) -> Iterator[Callable[[], None]]:
    """Yield a function that advances the bar. The bar is shown only with a label and a terminal."""
    console = Console(stderr=True)
    if label is None or not console.is_terminal:
        yield lambda: None
        return
    with Progress(console=console, transient=True, speed_estimate_period=600) as progress:
        bar = progress.add_task(label, total=total)
        yield lambda: progress.advance(bar)


@contextmanager
def thread_pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool of threads. An error or an interruption cancels the tasks that are waiting."""
    # OpenMP keeps its limit per thread, so each worker must set its own.
    pool = ThreadPoolExecutor(workers, initializer=_limit_openmp)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _limit_openmp() -> None:
    threadpool_limits(1, "openmp")


def thread_map(
    task: Callable[[Item], Result], items: Sequence[Item], workers: int, label: str | None = None
) -> list[Result]:
    """Apply `task` to every item, and return the results in order."""
    with progress_bar(label, len(items)) as advance, thread_pool(workers) as pool:

        def run_and_count(item: Item) -> Result:
            result = task(item)
            advance()
            return result

        return list(map(run_and_count, items) if workers == 1 else pool.map(run_and_count, items))
