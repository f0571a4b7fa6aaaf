import numpy as np
import pytest

from fdarobust.terms.basis import Basis
from fdarobust.terms.modes import cosine_modes


@pytest.mark.parametrize("size", [4, 5, 6, 40])
def test_the_two_transforms_are_transposes(size):
    modes, rng = cosine_modes(Basis(size)), np.random.default_rng(0)
    integrals, coef = rng.normal(size=(3, size)), rng.normal(size=(size - 2, 2))
    np.testing.assert_allclose(
        modes.from_integrals(integrals) @ coef, integrals @ modes.to_splines(coef), atol=1e-12
    )


def test_the_smoothest_modes_are_the_cosines():
    basis, points = Basis(200), np.linspace(0, 1, 777)
    values = basis.bsplines(points) @ cosine_modes(basis).to_splines(np.eye(198)[:, :6])
    cosines = np.cos(np.pi * np.outer(points, np.arange(6))) * np.sqrt([1, 2, 2, 2, 2, 2])
    np.testing.assert_allclose(values, cosines, atol=2e-3)
