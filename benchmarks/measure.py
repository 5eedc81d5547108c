"""Clocks, memory readings and Markdown tables, shared by the benchmarks."""

import os
import platform
import resource
import sys
import time
from importlib import metadata
from pathlib import Path

MB = 1e6


def timed(function, *args):
    """Seconds taken by `function(*args)`, and its result."""
    start = time.perf_counter()
    result = function(*args)
    return time.perf_counter() - start, result


def resident_bytes(peak=False):
    """This process's resident memory, now or at its highest. Outside Linux, always the highest."""
    status = Path("/proc/self/status")
    if not status.exists():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Not getrusage here: on Linux a child inherits its parent's maximum.
    fields = dict(line.split(":", 1) for line in status.read_text().splitlines())
    return int(fields["VmHWM" if peak else "VmRSS"].split()[0]) * 1024


def duration(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def verdict(target, met):
    return f"{target}: {'met' if met else '**missed**'}"


def failure(error):
    """An exception as one short table cell."""
    return "failed: " + " ".join(f"{type(error).__name__}: {error}".split())[:100]


def progress(message):
    print(message, file=sys.stderr, flush=True)


def print_machine(*packages):
    installed = [f"{d.name} {d.version}" for name in packages for d in metadata.distributions(name=name)]
    machine = f"{os.cpu_count()} cores, {platform.machine()}, {platform.system()}"
    print(f"{machine}; Python {platform.python_version()}; {', '.join(dict.fromkeys(installed))}\n")


def print_table(header, rows):
    """Print rows, padded to the header's length, as Markdown."""
    for row in [header, ["---"] * len(header), *rows]:
        cells = [str(cell).replace("|", "\\|") for cell in row] + [""] * (len(header) - len(row))
        print("| " + " | ".join(cells) + " |")
    print(flush=True)
