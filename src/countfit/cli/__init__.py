"""The `countfit` command: `parser` reads the arguments, and `modelling` or `rows` carries them out.

Those two are imported only then, so that help and usage errors need not wait for NumPy and pandas.
"""

import os
import re
import sys
from argparse import Namespace
from collections.abc import Sequence

from countfit.cli.parser import build_parser
from countfit.errors import CountfitError
from countfit.phrases import printable


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    try:
        args = build_parser().parse_args(argv)
    except SystemExit as stop:  # help, the version or a usage error, already printed
        return int(stop.code or 0)
    try:
        _run(args)
        sys.stdout.flush()
    except CountfitError as error:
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
    if args.command in ("predict", "simulate"):
        from countfit.cli.rows import COMMANDS
    else:
        from countfit.cli.modelling import COMMANDS
    COMMANDS[args.command](args)


def _fail(message: str) -> int:
    print("countfit: error:", *map(printable, message.splitlines()), file=sys.stderr)
    return 1


def as_flags(message: str, args: Namespace) -> str:
    """The library's family='negbin' or `decimal` as the command's --family 'negbin' or --decimal."""
    names = "|".join(vars(args).keys() - {"command", "file", "formula", "model", "source"})

    def flag(match: re.Match[str]) -> str:
        return "--" + (match[1] or match[2]).replace("_", "-") + " " * bool(match[3])

    # Text in quotes is the user's own, and is passed over.
    pattern = rf"""(?<![\w=])(?:'[^']*'|"[^"]*")|`({names})`|\b({names})=(?:True\b|(?=([\w'"]))|(?!=))"""
    return re.sub(pattern, lambda match: flag(match) if match[1] or match[2] else match[0], message)
