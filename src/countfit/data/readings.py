"""What reading a file showed about a column that its type in pandas cannot hold."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Reading:
    is_number: bool = False  # The text is numbers, kept as written because they are like 01.
    is_label: bool = False  # The user asked for text, so the values are categories just as they are.
    twins: list[str] | None = None  # two cells, such as 1.1 and 1.10, that became one number
    codes: dict[str, float] | None = None  # the number behind each of Stata's labels


def attach_readings(frame: pd.DataFrame, readings: dict[str, Reading]) -> None:
    """They are stored as one string, because pandas makes a deep copy of `attrs` in every operation."""
    if unusual := {name: asdict(reading) for name, reading in readings.items() if reading != Reading()}:
        frame.attrs["countfit"] = json.dumps(unusual)


def readings_of(data: Any) -> dict[str, Reading]:
    stored = data.attrs.get("countfit") if isinstance(data, pd.DataFrame) else None
    return {name: Reading(**fields) for name, fields in json.loads(stored or "{}").items()}
