"""The tables of what ``repair=True`` changed."""

from __future__ import annotations

import numpy as np
import pandas as pd

from fdarobust.data.labels import show_axis
from fdarobust.design.layout import Layout
from fdarobust.design.mending import damage_marks, unmended
from fdarobust.design.predictors import NewRows
from fdarobust.repair.runs import list_runs


def list_repairs(layout: Layout, rows: NewRows) -> pd.DataFrame:
    """A row for each mended stretch, in the order of the data and on its labels."""
    tables = []
    for name in layout.menders:
        source, mended = layout.sources[name], rows.predictors.curves[name]
        filling = rows.predictors.filled.get(name)
        measured = unmended((mended, filling))[0]
        owners, starts, stops = list_runs(damage_marks(filling, mended.shape))
        sizes = np.zeros(len(owners))
        for k, (row, start, stop) in enumerate(zip(owners, starts, stops, strict=True)):
            faults = measured[row, start:stop] - mended[row, start:stop]
            sizes[k] = faults[np.abs(faults).argmax()]
        grid = show_axis(source.grid, source.axis)
        columns = {"start": grid[starts], "end": grid[stops - 1], "points": stops - starts}
        tables.append(pd.DataFrame({"curve": name, **columns, "fault": sizes}, index=owners))
    table = pd.concat(tables).sort_index(kind="stable")
    return table.set_axis(rows.index[rows.complete][table.index])
