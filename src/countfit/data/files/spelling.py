"""What a column of cells would lose by becoming numbers."""

import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.columns import EXACT_FLOATS


def has_leading_zeros(cells: pa.ChunkedArray) -> bool:
    # The cells that start with 0 and another digit sort between these two. That is quicker than a pattern.
    return bool(pc.any(pc.and_(pc.greater_equal(cells, "00"), pc.less(cells, "0:"))).as_py())


def are_too_long(cells: pa.ChunkedArray, numbers: pa.ChunkedArray) -> bool:
    """Whether these are whole numbers that neither integers nor floats can hold exactly."""
    if pa.types.is_integer(numbers.type):
        return False
    if not any(abs(bound or 0) >= EXACT_FLOATS for bound in pc.min_max(numbers).as_py().values()):
        return False
    return bool(pc.all(pc.match_substring_regex(cells, r"^[+-]?\d+$")).as_py())


def find_twins(cells: pa.ChunkedArray, numbers: pa.ChunkedArray) -> list[str] | None:
    """Two cells that differ only in the zeros that end their decimals, such as 1.1 and 1.10."""
    if pa.types.is_integer(numbers.type):
        return None
    # Only a number that is spelt with a last zero can have a twin, and few are.
    suspects = numbers.filter(pc.ends_with(cells, "0")).unique()
    if not len(suspects):
        return None
    rows = pc.is_in(numbers, suspects)
    table = pa.table({"number": numbers, "cell": cells}).filter(rows)
    ends = table.group_by("number", use_threads=False).aggregate([("cell", "min"), ("cell", "max")])
    pairs = ends.filter(pc.not_equal(ends["cell_min"], ends["cell_max"]))
    # Among whole numbers, 2.0 is only how a program prints 2 in a column that has a gap.
    if not len(pairs) or pc.all(pc.equal(pc.floor(numbers), numbers)).as_py():
        return None
    spelt = zip(pairs["cell_min"].to_pylist(), pairs["cell_max"].to_pylist(), strict=True)
    return next(([short, long] for short, long in spelt if long.startswith(short)), None)
