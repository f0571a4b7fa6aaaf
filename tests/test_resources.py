import os
import subprocess
import sys

import joblib
import pytest

from fdarobust import _resources
from fdarobust._resources import parallel_map, progress_bar, require_memory
from fdarobust.exceptions import TooLargeError

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="limits are read on Linux")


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


@on_linux
@pytest.mark.parametrize(("limit", "use"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_process_limit_is_seen(limit, use):
    code = f"""
import psutil, resource
from fdarobust._resources import require_memory
room = psutil.Process().memory_info().{use} + 10**8
resource.setrlimit(resource.{limit}, (room, resource.getrlimit(resource.{limit})[1]))
require_memory(8e6, "A small fit", "")
require_memory(2e7, "A large fit", "")
"""
    assert "TooLargeError: A large fit needs about 0.16 GB, and 0.10 GB" in run(code)


@on_linux
@pytest.mark.parametrize("controller", ["", "memory"])
def test_the_limit_of_an_enclosing_cgroup_is_seen(monkeypatch, tmp_path, controller):
    limit, use, spare = _resources._CGROUP_FILES[controller]
    (outer := tmp_path / controller / "job").joinpath("step").mkdir(parents=True)
    files = {limit: 300_000_000, use: 250_000_000, "memory.stat": f"{spare} 50000000"}
    for name, content in (files | {f"step/{limit}": "max"}).items():
        (outer / name).write_text(f"{content}\n")
    (tmp_path / "self").write_text(f"3:cpu:/\n0:{controller}:/job/step\n")
    monkeypatch.setattr(_resources, "_MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(_resources, "_CGROUPS", tmp_path)
    require_memory(1e7, "A small fit", "")
    with pytest.raises(TooLargeError, match=r"0\.10 GB is free"):
        require_memory(2e7, "A large fit", "")
