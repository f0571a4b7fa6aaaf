"""Threads, memory and progress bars."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import psutil
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks)
from threadpoolctl import ThreadpoolController

from fdarobust.exceptions import TooLargeError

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
    if 8 * cells > 2**27 and 8 * cells > (free := psutil.virtual_memory().available):
        raise TooLargeError(
            f"{what} needs about {8 * cells / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. "
            f"{remedy}"
        )


def progress_bar(label: str, total: int | None, show: bool | None) -> Any:
    """A bar that appears after a second: by default in a terminal or notebook, never in a log."""
    from tqdm import tqdm

    if show is None:
        show = True if "ipykernel" in sys.modules else None
    disable = None if show is None else not show
    return tqdm(desc=label, total=total, disable=disable, delay=1, leave=False)
