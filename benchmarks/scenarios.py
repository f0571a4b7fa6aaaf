"""Seeded cases that a default must get right: awkward but sound data, and damaged data."""

from dataclasses import dataclass, replace

import numpy as np

import fdarobust as fr
from fdarobust.simulation import simulate

TEST_ROWS = 500


@dataclass(frozen=True)
class Case:
    """The first ``n`` rows are for training."""

    curves: dict
    y: np.ndarray
    n: int

    def part(self, rows):
        return {name: x[rows] for name, x in self.curves.items()}

    def fit(self, **options):
        model = fr.FunctionalLinearModel(self.y[: self.n], self.part(slice(self.n)))
        return model.fit(**options)

    def misses(self, results):
        return results.predict(self.part(slice(self.n, None))).to_numpy() - self.y[self.n :]


def simulated(seed, n, n_curves=1, **design):
    train = simulate(n, n_curves, seed=[seed, 0], **design)
    test = simulate(TEST_ROWS, n_curves, seed=[seed, 1], **design | {"damage": ()})
    curves = {name: np.vstack([x, test.curves[name]]) for name, x in train.curves.items()}
    return Case(curves, np.r_[train.y, test.y], n)


def linked(seed, response, n=300):
    """``response`` takes a standardised signal and a generator."""
    case = simulated(seed, n, 2, curves="rough", noise=0)
    return replace(case, y=response(case.y / case.y.std(), np.random.default_rng([seed, 2])))


def detection_limit(seed):
    return linked(seed, lambda s, rng: np.maximum(s + rng.normal(0, 0.5, len(s)), 0))


def mostly_zero(seed):
    return linked(seed, lambda s, rng: np.maximum(s + rng.normal(0, 0.5, len(s)) - 0.8, 0))


def skewed(seed):
    return linked(seed, lambda s, rng: np.exp(0.6 * s + rng.normal(size=len(s))))


def spiked(seed, amounts, height):
    """Tecator's spectra plus a small band, whose size is the response."""
    rng = np.random.default_rng(seed)
    spectra = rng.permutation(fr.datasets.load_tecator()["absorbance"].drop_duplicates().to_numpy())
    amount, band = amounts(rng, len(spectra)), np.exp(-(((np.arange(100) - 55) / 8) ** 2))
    y = amount + rng.normal(0, 0.05, len(amount))
    return Case({"x": spectra + height * np.outer(amount, band)}, y, 140)


def minor_constituent(seed):
    return spiked(seed, lambda rng, n: rng.normal(5, 1, n), 0.008)


def adulterant(seed):
    return spiked(seed, lambda rng, n: (rng.random(n) < 0.12) * rng.uniform(2, 10, n), 0.003)


def line_spectra(seed, idle=0):
    rng, n, points = np.random.default_rng(seed), 200 + TEST_ROWS, np.arange(1200)
    lines = np.exp(-np.abs(points - rng.uniform(0, 1200, (70, 2, 1))) / 2).sum(axis=1)
    amounts = rng.normal(size=(n, 70))
    curves = {"x": amounts @ lines + rng.normal(0, 0.02, (n, 1200))}
    curves |= simulate(n, idle, betas=0, seed=seed).curves if idle else {}
    return Case(curves, amounts[:, 0] + rng.normal(0, 0.05, n), 200)


def many_modest_curves(seed):
    return simulated(seed, 80, 25, betas=25, curves="rough", noise=12, n_points=20)


def second_instrument(seed):
    case = simulated(seed, 150, curves="rough", noise=1)
    other = np.random.default_rng([seed, 2]).random(len(case.y)) < 0.2
    ripple = 0.3 + 0.5 * np.sin(np.arange(50.0))
    return replace(case, curves={"x1": case.curves["x1"] + np.outer(other, ripple)})


SOUND = (
    minor_constituent,
    adulterant,
    detection_limit,
    mostly_zero,
    skewed,
    line_spectra,
    many_modest_curves,
    second_instrument,
)
