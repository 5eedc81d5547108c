"""Numbers, arrays and text in strict JSON. Readers raise ValueError at anything else."""

import base64
import math
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from countfit.data.arrays import Array

Fields: TypeAlias = dict[str, Any]
T = TypeVar("T")


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def optional(convert: Callable[..., T], value: Any, *more: Any) -> T | None:
    return None if value is None else convert(value, *more)


def exactly(kind: type[T], value: Any) -> T:
    require(type(value) is kind, f"{kind.__name__} expected")
    return value


def read_text(value: Any) -> str:
    return exactly(str, value)


def read_texts(values: Any) -> list[str]:
    return [read_text(value) for value in exactly(list, values)]


def read_count(value: Any) -> int:
    require(0 <= exactly(int, value) < 2**63, "a count is out of range")
    return value


def write_number(value: Any) -> float | str:
    """JSON has no "nan", "inf" or "-inf", so those are text."""
    return float(value) if math.isfinite(value) else str(float(value))


def write_numbers(values: Iterable[Any]) -> list[float | str]:
    return [write_number(value) for value in values]


def read_number(value: Any) -> float:
    require(type(value) in (int, float) or value in ("nan", "inf", "-inf"), "number expected")
    return float(value)


def read_numbers(values: Any) -> Array:
    return np.array([read_number(value) for value in exactly(list, values)], dtype=float)


def read_positions(values: Any, size: int) -> Array:
    """Distinct places among `size` things."""
    places = [read_count(value) for value in exactly(list, values)]
    require(len(set(places)) == len(places) and max(places, default=-1) < size, "a position is out of range")
    return np.array(places, dtype=np.intp)


def write_array(values: Array) -> Fields:
    """As bytes, which is exact and far quicker than digits. Order is kept, as rounding depends on it."""
    order: Any = "C" if values.flags.c_contiguous or not values.flags.f_contiguous else "F"
    data = base64.b64encode(np.asarray(values, dtype="<f8").tobytes(order))
    return {"shape": list(values.shape), "order": order, "float64": data.decode("ascii")}


def read_array(fields: Fields, *shape: int | None) -> Array:
    """`shape` is what the model needs, with None for any length. Only the bytes in the file are allocated."""
    found = [read_count(length) for length in fields["shape"]]
    fits = len(found) == len(shape) and all(b in (a, None) for a, b in zip(found, shape, strict=True))
    require(fits, "an array has the wrong shape")
    values = np.frombuffer(base64.b64decode(fields["float64"], validate=True), dtype="<f8")
    return values.astype(float).reshape(found, order=fields["order"])


def read_any_array(fields: Fields) -> Array:
    return read_array(fields, *[None] * len(fields["shape"]))
