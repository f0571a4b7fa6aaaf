import os
import subprocess
import sys
from types import SimpleNamespace

import joblib
import psutil
import pytest

from fdarobust._resources import parallel_map, progress_bar, require_memory
from fdarobust.exceptions import TooLargeError


def run(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment
    )
    return done.stdout.strip() or done.stderr


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["sequential", "threading", "multiprocessing", "loky"])
def test_parallel_map_keeps_the_order_on_every_backend(backend):
    with joblib.parallel_config(backend=backend):
        assert parallel_map(pow, [(2, k) for k in range(5)], 2, "Powers", True) == [1, 2, 4, 8, 16]


def test_a_bar_obeys_the_environment_unless_it_is_asked_for():
    code = """
import sys
from fdarobust._resources import progress_bar
sys.stderr.isatty = lambda: True
print([bool(progress_bar("Tuning", 1, show).disable) for show in (None, True)])
"""
    assert run(code, TQDM_DISABLE="1") == "[True, False]"


@pytest.mark.parametrize("show", [None, True])
def test_no_bar_without_a_stream(monkeypatch, show):
    monkeypatch.setattr(sys, "stderr", None)
    with progress_bar("Tuning", 1, show) as bar:
        bar.update()
        assert bar.disable


def test_work_that_exceeds_the_free_memory_is_refused(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**8))
    require_memory(1e7, "A small fit", "")
    with pytest.raises(
        TooLargeError, match=r"large fit needs about 0\.16 GB, and 0\.10 GB is free"
    ):
        require_memory(2e7, "A large fit", "")
