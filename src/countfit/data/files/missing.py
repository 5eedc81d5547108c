"""Empty the cells that mean a missing value, in a column of any type."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.files.raw import as_text, is_numeric, is_text
from countfit.data.matching import UNSEEN, find_levels
from countfit.data.text import is_plain_number
from countfit.phrases import listing, quote

# A spreadsheet's #N/A in several languages. It says that there is no value, among numbers and words alike.
FAILED_LOOKUPS = ["#N/A", "#NV", "#N/D", "#N/B", "#SAKNAS!", "#I/T", "#Н/Д"]
_FAILED_FORMULA = r"^#(ERROR|DIV/0!|\p{Lu}{3,}[!?])$"


def blank(cells: pa.ChunkedArray, markers: Sequence[object]) -> pa.ChunkedArray:
    """Given values of the cells' own type."""
    if pa.types.is_dictionary(cells.type):
        return _without_categories(cells, markers)
    gaps = pc.is_in(cells, pa.array(markers, cells.type))
    return pc.if_else(gaps, None, cells) if pc.any(gaps).as_py() else cells


def _without_categories(cells: pa.ChunkedArray, markers: Sequence[object]) -> pa.ChunkedArray:
    chunks = []
    for chunk in cells.chunks:
        kept = chunk.dictionary.filter(pc.invert(pc.is_in(chunk.dictionary, pa.array(markers))))
        codes = pc.index_in(chunk.dictionary, kept).take(chunk.indices).cast(cells.type.index_type)
        chunks.append(pa.DictionaryArray.from_arrays(codes, kept, ordered=cells.type.ordered))
    return pa.chunked_array(chunks, cells.type)


def blank_values(values: pa.ChunkedArray, markers: Sequence[str]) -> pa.ChunkedArray:
    """Given markers as the user wrote them, so that '-99' finds -99.0 and '1900-01-01' finds a date."""
    if not markers or pa.types.is_nested(values.type) or pa.types.is_null(values.type):
        return values
    if is_numeric(values):
        found = []
        for marker in filter(is_plain_number, markers):
            with suppress(ValueError, ArithmeticError):  # The marker is not a value of this type.
                number = float(marker) if pa.types.is_floating(values.type) else Decimal(marker)
                found.append(pa.scalar(number).cast(values.type).as_py())
        if pa.types.is_floating(values.type):
            found += [float(marker) for marker in markers if marker.lower() in ("inf", "-inf")]
        return blank(values, found)
    distinct = values.unique().drop_null()
    distinct = distinct.dictionary_decode() if pa.types.is_dictionary(values.type) else distinct
    names = np.array(as_text(pa.chunked_array([distinct])).to_pylist(), dtype=object)
    if pa.types.is_boolean(values.type) or pa.types.is_decimal(values.type):
        names = np.array(distinct.to_pylist(), dtype=bool if pa.types.is_boolean(values.type) else float)
    marked = find_levels(names, np.array(markers, dtype=object)) != UNSEEN
    if is_text(values):
        marked = np.isin(names, markers)
    return blank(values, distinct.filter(pa.array(marked)).to_pylist()) if marked.any() else values


def blank_failed_formulas(name: str, words: pa.ChunkedArray) -> tuple[pa.ChunkedArray, tuple[str, ...]]:
    """With a note. Among numbers, errors such as #DIV/0! are left for the fit to refuse."""
    cells = words
    if pa.types.is_dictionary(words.type):
        cells = pa.chunked_array([chunk.dictionary for chunk in words.chunks], words.type.value_type)
    suspects = cells.filter(pc.starts_with(cells, "#")).unique()
    if not len(suspects):
        return words, ()
    failed = [cell for cell in suspects.to_pylist() if cell in FAILED_LOOKUPS]
    errors = suspects.filter(pc.match_substring_regex(suspects, _FAILED_FORMULA)).to_pylist()
    if errors and not all(
        map(is_plain_number, blank(cells, failed + errors).unique().drop_null().to_pylist())
    ):
        failed = list(dict.fromkeys(failed + errors))
    if not failed:
        return words, ()
    return blank(words, failed), (f"Read {listing([*map(quote, failed)])} in {quote(name)} as missing.",)
