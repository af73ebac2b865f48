"""The threads and open rasters of one call, which are released when it ends."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pyarrow
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from phytomass.core.errors import InputError
from phytomass.imagery.handles import reading_rasters


@contextmanager
def limited_resources(workers: int | None) -> Iterator[int]:
    """Give the number of threads to use, which is one for each core by default."""
    if workers is not None and workers < 1:
        raise InputError(f"workers is {workers}. Give 1 or more.")
    workers = workers or cpu_count()
    # Our tasks share the threads. A library that started its own would also change the rounding.
    with threadpool_limits(1), reading_rasters(), ExitStack() as restore:
        restore.callback(pyarrow.set_cpu_count, pyarrow.cpu_count())
        pyarrow.set_cpu_count(workers)
        yield workers
