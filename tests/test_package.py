import subprocess
import sys
from pathlib import Path

import fdarobust as fr

ROOT = Path(fr.__file__).parent


def test_a_fit_loads_no_unused_library_changes_no_global_state_and_prints_nothing():
    code = """
import sys, warnings, numpy as np, pandas, patsy, scipy.interpolate, threadpoolctl
def state():
    pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
    return list(warnings.filters), np.random.get_state()[1].tolist(), np.geterr(), pools
before = state()
import fdarobust as fr
assert "fdarobust.model" not in sys.modules
data = fr.datasets.load_tecator()
fr.FunctionalLinearModel.from_formula("fat ~ f(absorbance)", data).fit().predict(data)
assert not {"skfda", "sklearn", "matplotlib", "statsmodels", "joblib"} & set(sys.modules)
assert state() == before
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")


def test_progress_bar_shows_in_a_terminal_only(monkeypatch):
    from fdarobust._resources import progress_bar

    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    for terminal in (False, True):
        monkeypatch.setattr(sys.stderr, "isatty", lambda terminal=terminal: terminal)
        with progress_bar("Tuning", 1, None) as bar:
            assert bar.disable != terminal


def test_data_sets():
    tecator, weather = fr.datasets.load_tecator(), fr.datasets.load_canadian_weather()
    assert (tecator["absorbance"].shape, weather["temperature"].shape) == ((215, 100), (35, 365))
    assert "permission note is attached" in (ROOT / "datasets/data/CREDITS.txt").read_text()
    results = fr.FunctionalLinearModel.from_formula("fat ~ .", tecator[:160]).fit()
    assert (results.predict(tecator[160:]) - tecator["fat"][160:]).abs().mean() < 2.5
