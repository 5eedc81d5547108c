"""From the arguments to options, data and fitted models."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypeVar

import countfit as cf
from countfit.cli.parser import FIT_OPTIONS, READ_OPTIONS, family_parameters
from countfit.cli.terminal import progress, remark
from countfit.phrases import plural, quote

CONNECT_SECONDS = 10
Result = TypeVar("Result")


def given(args: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """The options that the user set. The others keep the library's defaults."""
    values = {name: vars(args).get(name) for name in names}
    return {name: value for name, value in values.items() if value is not None and value is not False}


def name_and_value(word: str) -> tuple[str, str]:
    name, _, value = word.rpartition("=")
    if not (name and value):
        raise cf.CountfitError(
            f"{quote(word)} must be a name and a value, with no spaces around '=', as in x=1."
        )
    return name, value


def read_options(args: Namespace) -> dict[str, Any]:
    return given(args, [*READ_OPTIONS, "missing", "text"])


def fit_options(args: Namespace) -> dict[str, Any]:
    options = given(args, [*FIT_OPTIONS, "truncated", "cluster", "lags"])
    if len(options.get("cluster", ())) == 1:
        (options["cluster"],) = options["cluster"]
    if words := vars(args).get("labels"):
        options["labels"] = {key: own for word in words for key, own in _labels(word).items()}
    for name, value in given(args, family_parameters()).items():
        owners = family_parameters()[name]
        if (chosen := options.get("family", owners[0])) not in owners:
            wrong = quote(args.family or chosen.name)
            raise cf.CountfitError(f"`{name}` belongs to --family {' or '.join(owners)}, not {wrong}.")
        if not isinstance(family := cf.families.FAMILIES[chosen](), cf.families.DispersedFamily):
            raise cf.CountfitError(f"`{name}` is always estimated, so leave it out.")
        options["family"] = family.with_parameter(value)
    return options


def _labels(word: str) -> dict[str, Any]:
    """From COLUMN=TEXT, or from a JSON file with the dict that the library takes."""
    if not word.lower().endswith(".json"):
        return dict([name_and_value(word)])
    try:
        return dict(json.loads(Path(word).read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise cf.CountfitError(
            f"""Cannot read labels such as {{"spp": "species"}} from {quote(word)}: {error}."""
        ) from None


def with_data(
    args: Namespace, formulas: Sequence[str], work: Callable[[Any], Result], keep_all: bool = False
) -> Result:
    """Do the work on one file in memory, or on several as a Dask table if the model allows that.

    Mistakes in a formula are found before the file is read. Unless `keep_all`, only the columns that the
    formulas and options name are read.
    """
    needed, is_complete = cf.files.columns_used(formulas, **fit_options(args), **given(args, ["zeros"]))
    needed += [args.by] if args.command == "cross-validate" and args.by else []
    reader = cf.files.Reader(
        args.file,
        None,
        **{"columns" if is_complete and not keep_all else "expect": needed},
        **read_options(args),
    )
    with progress("Working"):
        if reader.is_single and args.scheduler is None:
            return work(reader.read())
        try:
            with nullcontext() if args.scheduler is None else _connect(args.scheduler):
                data = reader.to_dask()
                remark(*reader.notes)  # A Dask table cannot carry them.
                return work(data)
        except cf.InMemoryOnlyError:
            remark("This model cannot be fitted a piece at a time, so the files are loaded into memory.")
            return work(reader.read())


def _connect(address: str) -> Any:
    try:
        from distributed import Client

        return Client(address, timeout=CONNECT_SECONDS)
    except ImportError:
        raise cf.CountfitError("--scheduler needs Dask: pip install 'countfit[dask]'.") from None
    except (OSError, ValueError) as error:
        raise cf.CountfitError(f"Cannot reach a Dask scheduler at {quote(address)}: {error}.") from None


def export(tables: Any, args: Namespace, inputs: Sequence[str]) -> None:
    """Write one data frame, or several below each other, to --output or else to standard output."""
    is_file = args.output not in (None, "-")
    if args.json and is_file and not args.output.lower().endswith(".json"):
        raise cf.CountfitError(f"With --json, --output must end in .json, and {quote(args.output)} does not.")
    with progress("Working") if is_file or not sys.stdout.isatty() else nullcontext():
        count = cf.write(tables, args.output if is_file else "-.json" if args.json else "-", inputs=inputs)
    if is_file:
        remark(f"Wrote {plural(count, 'row')} to {args.output}")
