"""Dividing a sample so that the held-out rows have no part in anything that is learnt."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from fdarobust._typing import Bools, Floats, Ints
from fdarobust.design.follow_up import estimable_within
from fdarobust.design.identify import find_carriers, independent_columns
from fdarobust.design.layout import Layout
from fdarobust.design.mending import learn_mending, mend, unmended
from fdarobust.design.predictors import Predictors, Sample
from fdarobust.design.roles import scale_weights
from fdarobust.design.source import Filling
from fdarobust.formula.scalars import Coding


def split(
    layout: Layout, sample: Sample, train: Ints | Bools, test: Ints | Bools
) -> tuple[Layout, Sample, Predictors]:
    """The layout and sample of the ``train`` rows alone, and the predictors of the ``test`` rows.

    Gaps, repairs and pre-treatments are learnt again. Scalar columns that the training rows
    cannot estimate, such as a level they lack, are left out of both parts. The layout that is
    returned is for fitting these two parts, not for reading other data.
    """
    whole = sample.predictors
    train, test = (np.arange(len(sample.y))[rows] for rows in (train, test))
    sources, menders = {}, {}
    curves: tuple[dict[str, Floats], ...] = ({}, {})
    filled: tuple[dict[str, Filling], ...] = ({}, {})
    for name, source in layout.sources.items():
        measured = unmended((whole.curves[name], whole.filled.get(name)))
        source, parts = source.split(*measured, train, test)
        if name in layout.menders:
            menders[name], source, mended = learn_mending(
                source, parts[0], sample.y[train], layout.family
            )
            parts = [mended, mend(menders[name], source, parts[1])]
        sources[name] = source
        for side, (values, filling) in enumerate(parts):
            curves[side][name] = values
            if filling is not None:
                filled[side][name] = filling
    shares = sample.shares[train]
    weights = scale_weights(sample.weights[train] / shares, layout.weight_type or "frequency")[0]
    weights = weights * shares
    inputs = [each.learn(curves[0][each.source], weights) for each in layout.inputs]
    usable, follow_up = independent_columns(whole.scalars[train]), None
    if sample.follow_up is not None:
        follow_up = sample.follow_up.take(train)
        usable = estimable_within(whole.scalars[train], follow_up.strata)
    fitted, held_out = (
        replace(
            whole.of_rows(rows, curves[side], inputs),
            scalars=whole.scalars[rows][:, usable],
            filled=filled[side],
        )
        for side, rows in enumerate((train, test))
    )
    coding = layout.coding
    if not usable.all():
        coding = Coding(tuple(np.array(coding.names)[usable].tolist()), (), ())
    subjects = labels = None
    if sample.subjects is not None and sample.subject_labels is not None:
        subjects, present = pd.factorize(sample.subjects[train])
        labels = sample.subject_labels[present]
    kept = np.ones(len(train), dtype=bool)
    return (
        replace(
            layout,
            coding=coding,
            sources=sources,
            inputs=inputs,
            menders=menders,
            response_source=layout.response_source and replace(layout.response_source, model=None),
            carriers=find_carriers(fitted),
        ),
        Sample(
            sample.index[train],
            sample.y[train],
            fitted,
            weights,
            subjects,
            labels,
            kept,
            follow_up,
            sample.strata_labels,
            sample.replicates and sample.replicates.take(train),
        ),
        held_out,
    )
