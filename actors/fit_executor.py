"""This module fits the searches' surrogates in the driver while the GPUs go on measuring."""

import os
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from sweep.schedule.scheduler import Scheduler
from sweep.search.gaussian import one_blas_thread
from sweep.search.search import Search

_MOST_THREADS = 8  # matrices are multiplied outside the interpreter's lock, but not all the work is
_SWITCH_INTERVAL_S = 2e-4


class FitExecutor:
    """A FitExecutor runs the searches' fit jobs on background threads."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
        # At Python's usual 5 ms, a fit would delay every step of handing a GPU its next task.
        self._switch_interval_s = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        self._under_way: dict[Future[Sequence[str]], Search] = {}
        # In the background, since its import is slow.
        self._blas_limit = self._threads.submit(one_blas_thread)

    @property
    def busy(self) -> bool:
        return bool(self._under_way)

    def exchange(self, scheduler: Scheduler) -> None:
        """Gives finished fits back to their searches, and starts the new fit jobs."""
        for future in [future for future in self._under_way if future.done()]:
            self._under_way.pop(future).learn(future.result())
        for search, fit_job in scheduler.fit_jobs():
            self._under_way[self._threads.submit(fit_job)] = search

    def close(self) -> None:
        blas_limit = self._blas_limit.result()
        self._threads.shutdown(cancel_futures=True)
        blas_limit.restore_original_limits()
        sys.setswitchinterval(self._switch_interval_s)
