"""Turn whatever the user passes as data into a table."""

from typing import Any

from countfit.data.table import MemoryTable, Table


def as_table(data: Any) -> Table:
    if type(data).__module__.startswith("dask"):
        from countfit.data.partitions import DaskTable

        return DaskTable.of(data)
    return MemoryTable(data)
