"""Results on standard output; notes and progress on standard error."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

import countfit as cf

PATIENCE, TICK = 1.0, 0.5  # seconds before progress shows, and between its updates


def say(text: object, stream: TextIO | None = None) -> None:
    """A name that the terminal's encoding lacks is escaped, rather than losing the result."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    print(str(text).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def remark(*lines: str) -> None:
    if lines:
        say(cf.show(lines), sys.stderr)


@contextmanager
def progress(activity: str) -> Iterator[None]:
    """On a terminal, show how long slow work has taken. A fit does not know how long it will take."""
    if not sys.stderr.isatty():
        yield
        return
    done, start = threading.Event(), time.monotonic()

    def show() -> None:
        if done.wait(PATIENCE):
            return
        from tqdm import tqdm

        # The size is stated because tqdm shows nothing on a terminal that reports none.
        look = {"bar_format": "{desc}... {n:.0f} s", "ncols": 40, "nrows": 20, "leave": False}
        with tqdm(desc=activity, initial=PATIENCE, **look) as bar:
            while not done.wait(TICK):
                bar.update(time.monotonic() - start - bar.n)

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
