"""What spectroscopists do to curves before a regression: scatter correction and smoothing."""

from __future__ import annotations

import math

import numpy as np
from numpy.polynomial import legendre
from scipy import sparse

from fdarobust._numerics import median, thin_by_value
from fdarobust._typing import Floats

SCATTER = ("snv", "msc", "detrend")
ROWS_FOR_REFERENCE = 2000


def learn_reference(curves: Floats, weights: Floats) -> Floats:
    """The typical curve, for multiplicative scatter correction: a median shape, level and gain."""
    some = thin_by_value(curves, ROWS_FOR_REFERENCE)
    curves, weights = curves[some], weights[some]
    level, gain = median(curves.mean(axis=1), weights), median(curves.std(axis=1), weights)
    return level + gain * _standardised(median(_standardised(curves), weights))


def correct_scatter(curves: Floats, kind: str, grid: Floats, reference: Floats | None) -> Floats:
    """Each row on its own. A flat row has no gain to divide by, and stays flat."""
    if kind == "snv":
        return _standardised(curves)
    if kind == "detrend":
        powers = legendre.legvander(2 * (grid - grid[0]) / np.ptp(grid) - 1, 2)
        trends, standard = np.linalg.qr(powers)[0], _standardised(curves)
        standard -= standard @ trends @ trends.T
        return standard
    assert reference is not None
    shape, centred = reference - reference.mean(), _centred(curves)
    gain = centred @ shape / (shape @ shape or 1.0)
    centred /= np.where(gain == 0, 1.0, gain)[:, None]
    centred += reference.mean()
    return centred


def polynomial_order(deriv: int) -> int:
    return max(2, deriv)


def savitzky_golay(curves: Floats, grid: Floats, window: float, deriv: int) -> Floats:
    """Return the value or derivative of a polynomial fitted to the points within ``window`` / 2.

    Near an end the window stops moving, and it never has fewer points than the polynomial needs.
    """
    order, steps = polynomial_order(deriv), np.diff(grid)
    if len(grid) <= order:
        order = len(grid) - 1
        if order < deriv:
            return np.zeros_like(curves)
    # A filter's weights cancel only to rounding, which a high level would magnify.
    level = curves[:, :1]
    step = steps.mean() if len(steps) else window
    half_width = int((window / 2 + rounding_of(grid)) / step + 1e-6)
    width = max(2 * half_width + 1, order + 1 + order % 2)
    is_even = np.abs(steps - step).max(initial=0) <= 1e-9 * step + rounding_of(grid)
    if is_even and 1 < width <= len(grid):
        filtered = _filter_even_grid(curves - level, width, order, deriv) / step**deriv
    else:
        filtered = (curves - level) @ _local_polynomials(grid, window, order, deriv).T
    return filtered if deriv else filtered + level


def rounding_of(grid: Floats) -> float:
    """Return how far rounding may have moved the points, which counts for time stamps."""
    return 4 * float(np.spacing(np.abs(grid).max()))


def _filter_even_grid(curves: Floats, width: int, order: int, deriv: int) -> Floats:
    """Filter with a window of an odd number of points, and differentiate per step of the grid.

    SciPy's filter fits powers of the point's number, which loses digits in a wide window.
    Legendre polynomials on the window mapped to [-1, 1] lose none.
    """
    from scipy.ndimage import correlate1d

    half, points = width // 2, np.linspace(-1, 1, width)
    to_coefficients = np.linalg.pinv(legendre.legvander(points, order))
    to_values = legendre.legval(points, legendre.legder(np.eye(order + 1), deriv))
    filtered = correlate1d(curves, to_values[:, half] @ to_coefficients, axis=1)
    filtered[:, :half] = curves[:, :width] @ to_coefficients.T @ to_values[:, :half]
    filtered[:, -half:] = curves[:, -width:] @ to_coefficients.T @ to_values[:, -half:]
    return filtered / half**deriv


def _local_polynomials(grid: Floats, window: float, order: int, deriv: int) -> sparse.csr_array:
    """Return the filter for an uneven grid, which needs a fit at each point."""
    half, count = window / 2 * (1 + 1e-6) + rounding_of(grid), len(grid)
    first, stop = grid.searchsorted(grid - half), grid.searchsorted(grid + half, side="right")
    # The windows that would be no longer if the grid went on.
    before, beyond = 2 * grid[0] - grid[min(1, count - 1)], 2 * grid[-1] - grid[-min(2, count)]
    whole = np.flatnonzero((grid - half > before) & (grid + half < beyond))
    if len(whole):
        nearest = np.arange(count).clip(whole[0], whole[-1])
        first, stop = first[nearest], stop[nearest]
        first[: whole[0]], stop[whole[-1] + 1 :] = 0, count
    fewest = min(order + 1 + order % 2, count)
    lowest = (np.arange(count) - fewest // 2).clip(0, count - fewest)
    short = stop - first < fewest
    first, stop = np.where(short, lowest, first), np.where(short, lowest + fewest, stop)
    columns = first[:, None] + np.arange((stop - first).max())
    inside = columns < stop[:, None]
    distances = (grid[columns.clip(max=count - 1)] - grid[:, None]) * inside
    span = np.abs(distances).max(axis=1, keepdims=True)
    span[span == 0] = 1
    powers = (distances / span)[:, :, None] ** np.arange(order + 1) * inside[:, :, None]
    stencil = np.linalg.pinv(powers)[:, deriv] * math.factorial(deriv) / span**deriv
    starts = np.r_[0, np.cumsum(stop - first)]
    return sparse.csr_array((stencil[inside], columns[inside], starts), (count, count))


def _centred(curves: Floats) -> Floats:
    centred = curves - curves[..., :1]  # so that a flat row is exactly zero
    centred -= centred.mean(axis=-1, keepdims=True)
    return centred


def _standardised(curves: Floats) -> Floats:
    centred = _centred(curves)
    sd = np.sqrt(np.vecdot(centred, centred) / centred.shape[-1])[..., None]
    centred /= np.where(sd == 0, 1.0, sd)
    return centred
