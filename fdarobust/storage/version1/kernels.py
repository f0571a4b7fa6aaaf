"""The modes that other processors would have computed.

OpenBLAS picks its kernels once, as it loads, so each kind needs a process of its own.
"""

from __future__ import annotations

import io
import os
import subprocess
import sys
import tempfile
from functools import lru_cache

import numpy as np

from fdarobust._typing import Floats
from fdarobust.terms.basis import Basis

KERNELS = ("Haswell", "SkylakeX", "Sandybridge", "Nehalem")
_PROGRAM = """
import io, sys, numpy
from fdarobust.terms.basis import Basis
basis = Basis(*map(int, sys.argv[1:]))
numpy.save(buffer := io.BytesIO(), numpy.vstack([basis.modes, basis.roughness]))
sys.stdout.buffer.write(buffer.getvalue())
"""


@lru_cache(maxsize=16)
def modes_elsewhere(basis: Basis) -> list[tuple[Floats, Floats]]:
    """The modes and their roughness under each kernel that this processor can run."""
    numbers = [str(int(number)) for number in (basis.size, basis.degree, basis.periodic)]
    shared = os.environ | {
        "OPENBLAS_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }
    with tempfile.TemporaryDirectory() as folder:  # for the core dump of a kernel that cannot run
        runs = [
            subprocess.run(
                [sys.executable, "-c", _PROGRAM, *numbers],
                cwd=folder,
                env=shared | {"OPENBLAS_CORETYPE": kernel},
                capture_output=True,
            )
            for kernel in KERNELS
        ]
    found = [np.load(io.BytesIO(run.stdout)) for run in runs if run.returncode == 0]
    return [(each[:-1], each[-1]) for each in found]
