"""Threads, memory, workers and progress bars."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

import psutil
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks)
from threadpoolctl import ThreadpoolController

from fdarobust.exceptions import TooLargeError

_Result = TypeVar("_Result")

# Less than this is not worth asking the system about.
SMALL_BYTES = 2**25

_lock = threading.Lock()
_limit = ExitStack()
_holders = 0


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Run on one BLAS thread, then restore the setting.

    The matrices are small, and NumPy's and SciPy's separate pools slow each other down. Holders
    are counted so that fits which overlap in threads still restore the caller's setting.
    """
    global _holders
    with _lock:
        if _holders == 0:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limit.close()


def require_memory(cells: float, what: str, remedy: str) -> None:
    """Refuse work that needs more floating-point ``cells`` than the free memory holds."""
    needed = 8 * cells
    if needed <= SMALL_BYTES:
        return
    free = psutil.virtual_memory().available
    if needed > free:
        raise TooLargeError(
            f"{what} needs about {needed / 1e9:,.2f} GB, and {free / 1e9:,.2f} GB is free. {remedy}"
        )


def progress_bar(label: str, total: int | None, show: bool | None) -> Any:
    """A bar that appears after a second: by default in a terminal or notebook, never in a log."""
    from tqdm import tqdm

    chosen = {}  # tqdm reads TQDM_DISABLE only where it is given no ``disable``
    if sys.stderr is None or show is not None:
        chosen["disable"] = sys.stderr is None or not show
    elif not ("ipykernel" in sys.modules or getattr(sys.stderr, "isatty", bool)()):
        chosen["disable"] = True
    return tqdm(desc=label, total=total, delay=1, leave=False, **chosen)


def parallel_map(
    function: Callable[..., _Result],
    tasks: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    label: str,
    show: bool | None,
) -> list[_Result]:
    """``function(*task)`` for each task, in order, on joblib's current backend.

    The bar counts tasks as the workers take them: not every backend reports each one's end.
    """
    from joblib import Parallel, delayed

    def calls() -> Iterator[Any]:
        for task in tasks:
            yield delayed(function)(*task)
            bar.update()

    with progress_bar(label, len(tasks), show) as bar:
        return Parallel(n_jobs, batch_size=1)(calls())
