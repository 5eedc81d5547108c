"""Some rows and columns of a table, as data that can be fitted."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.data.frame import Frame
from countfit.data.table import Table


def subset(
    table: Table,
    names: Sequence[str],
    choose: Callable[[Frame], Array],
    needs: Sequence[str] = (),
    frequency: str | None = None,
) -> Any:
    """The named columns, in the rows of each partition that `choose` marks. It may also read `needs`.

    With `frequency`, `choose` says how many of each row's repeats are kept.
    """
    if table.in_memory:
        return table.map(partial(_taken, names, choose, frequency))[0]
    return table.select([*names, *needs]).data.map_partitions(
        lambda part: _taken(names, choose, frequency, Frame.of(part)),
        meta=dict.fromkeys(table.select(names).data.columns, float),  # Only the names matter.
        enforce_metadata=False,
        clear_divisions=True,
    )


def _taken(
    names: Sequence[str], choose: Callable[[Frame], Array], frequency: str | None, frame: Frame
) -> Any:
    data, kept = frame.store.data, choose(frame)
    keys, rows = [key for name, key in frame.store.names.items() if name in names], np.flatnonzero(kept)
    found = (
        data[keys].take(rows)
        if isinstance(data, pd.DataFrame)
        else {key: _take(data[key], rows) for key in keys}
    )
    if frequency is not None:
        found[frame.store.names[frequency]] = kept[rows]
    return found


def _take(column: Any, rows: Array) -> Any:
    if isinstance(column, list | tuple | range):
        return [column[row] for row in rows]
    return column.take(rows) if hasattr(column, "take") else column[rows]
