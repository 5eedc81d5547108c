"""The `countfit` command: `parser` reads the arguments, and one of the other modules acts.

Those are imported only then, so that help and usage errors need not wait for NumPy and pandas.
"""

import gc
import os
import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

import countfit as cf
from countfit.cli.parser import build_parser, family_parameters
from countfit.phrases import printable

MODULES = {
    "rows": ("predict", "simulate"),
    "tables": ("table", "rate_table", "validate", "cross_validate"),
    "questions": ("test", "means", "effects", "smooths", "prevented", "plot"),
}


def run_process() -> int:
    """The command as a process of its own."""
    # Imports make objects that last to the end. Searching them for garbage takes a fifth of a small job.
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    try:
        args = build_parser().parse_args(argv)
    except SystemExit as stop:  # help, the version or a usage error, already printed
        return int(stop.code or 0)
    try:
        _run(args)
        sys.stdout.flush()
    except cf.CountfitError as error:
        return _fail(as_flags(str(error), args))
    except MemoryError:
        return _fail("Out of memory. A folder of Parquet or CSV files is fitted a piece at a time.")
    except BrokenPipeError:
        # The reader, such as head, has had enough. Python's last flush must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return 130
    return 0


def _run(args: Namespace) -> None:
    name = args.command.replace("-", "_")
    module = next((module for module, names in MODULES.items() if name in names), "modelling")
    with warnings.catch_warnings(action="ignore", category=cf.CountfitWarning):  # The notes say the same.
        getattr(import_module(f"{__name__}.{module}"), name)(args)


def _fail(message: str) -> int:
    print("countfit: error:", *map(printable, message.splitlines()), file=sys.stderr)
    return 1


def as_flags(message: str, args: Namespace) -> str:
    """The library's family='negbin' or `decimal` as the command's --family 'negbin' or --decimal."""
    names = "|".join({*vars(args), *family_parameters()} - {"command", "file", "formula", "model", "source"})

    def flag(match: re.Match[str]) -> str:
        return "--" + (match[1] or match[2]).replace("_", "-") + " " * bool(match[3])

    def settings(match: re.Match[str]) -> str:
        column, values = match[2], match[3].strip("[]").split(", ")
        return " ".join([f"--{match[1]}", *(f"{column}={value}" for value in values)])

    # The command takes at={'x': [1, 2]} as --at x=1 x=2.
    message = re.sub(rf"(?<=[ (])({names})=\{{'([^']*)': ([^{{}}]*)\}}", settings, message)
    # Text in quotes is the user's own, and is passed over.
    pattern = rf"""(?<![\w=])(?:'[^']*'|"[^"]*")|`({names})`|\b({names})=(?:True\b|(?=([\w'"]))|(?!=))"""
    return re.sub(pattern, lambda match: flag(match) if match[1] or match[2] else match[0], message)
