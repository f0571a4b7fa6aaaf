"""How much a prediction could differ, had the gaps in its curves been observed."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fdarobust._typing import Floats
from fdarobust.data.completion import DRAWS, CurveModel
from fdarobust.design.layout import Layout
from fdarobust.design.predictors import Predictors


def filling_variance(
    layout: Layout,
    predictors: Predictors,
    get_model: Callable[[str], CurveModel],
    predict: Callable[[Predictors], Floats],
) -> Floats:
    """For each row, the mean squared change in ``predict`` over draws of its gaps.

    The draws pass through the pre-treatments, so ``predict`` may be any function of the rows. It
    is zero for a row without gaps. Sparse sources add nothing: all their curves are completed, so
    held-out residuals already hold that error.
    """
    places = {
        name: {row: k for k, row in enumerate(filling.rows.tolist())}
        for name, filling in predictors.filled.items()
        if not layout.sources[name].sparse
    }
    variance = np.zeros(len(predictors.scalars))
    for row in set().union(*places.values()):
        copies = np.full(1 + DRAWS, row)
        curves = {name: values[copies] for name, values in predictors.curves.items()}
        for seed, (name, source) in enumerate(layout.sources.items()):
            k = places.get(name, {}).get(row)
            if k is not None:
                filling = predictors.filled[name]
                steps: Floats = np.flatnonzero(~filling.points[k]).astype(float)
                if filling.traces is not None:
                    steps = source.in_steps(filling.traces[k])[0]
                curves[name][1:] += get_model(name).errors(steps, seed)
        predicted = predict(predictors.of_rows(copies, curves, layout.inputs))
        variance[row] = np.mean((predicted[1:] - predicted[0]) ** 2)
    return variance
