"""A progress bar for work that proves to be long."""

import sys
from typing import Any

QUIET_SECONDS = 2.0


def progress_bar(total: int | None, unit: str, wanted: bool | None = None) -> Any:
    """On standard error; by default only in a terminal or a notebook."""
    from tqdm import tqdm

    if wanted is None and "ipykernel" in sys.modules:  # a notebook's standard error is no terminal
        wanted = True
    return tqdm(
        total=total,
        unit=unit,
        delay=QUIET_SECONDS,
        leave=False,
        disable=None if wanted is None else not wanted,
    )
