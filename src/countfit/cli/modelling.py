"""The commands that fit models: fit, check, compare and report."""

from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import pandas as pd

import countfit as cf
from countfit.cli.inputs import given, open_data, read_options
from countfit.cli.parser import FIT_OPTIONS
from countfit.cli.records import as_json, checks_record, fit_record
from countfit.cli.terminal import progress, remark, say
from countfit.data.files import atomic_path
from countfit.data.files.paths import Source
from countfit.design.formula import columns_in, expand
from countfit.design.syntax import NAMED_CONSTANTS, mark_columns, parse
from countfit.errors import CountfitError
from countfit.phrases import quote
from countfit.present.comparisons import family_grids, model_grid
from countfit.present.document import Content, Document, Heading, Lines, notes_section
from countfit.present.printout import headline, model_lines


def _options(args: Namespace) -> dict[str, Any]:
    options = given(args, [*FIT_OPTIONS, "truncated"])
    if args.theta is not None:
        if options.get("family", "negbin") != "negbin":
            raise CountfitError(f"--theta belongs to --family negbin, not {quote(args.family)}.")
        options["family"] = cf.NegBin(theta=args.theta)
    return options


@contextmanager
def _data(source: Source, args: Namespace, formulas: Sequence[str], keep_all: bool = False) -> Iterator[Any]:
    """The data for these formulas. Mistakes in a formula are found before the file is read."""
    sides = [*given(args, ("inflation", "hurdle", "dispersion")).values(), getattr(args, "zeros", None)]
    texts = [*formulas, *filter(None, sides)]
    names = columns_in(map(parse, texts))
    for formula in formulas:
        if "." not in names:
            expand(mark_columns(formula, NAMED_CONSTANTS))
    keep_all |= any(mark_columns(text, NAMED_CONSTANTS) != text for text in texts)  # T may be a column
    roles = given(args, ("exposure", "weights", "frequency", "cluster")).values()
    needed = [name for name in (*names, *roles) if name != "."]
    with progress("Working"), open_data(source, args, needed, keep_all or "." in names) as data:
        yield data


def fit(args: Namespace) -> None:
    options, source = _options(args), Source.of(args.file)
    # Entered first, so that a path that cannot be written is found before a long fit.
    output = nullcontext() if args.save is None else atomic_path(args.save, inputs=source.paths)
    with output as draft, _data(source, args, [args.formula]) as data:
        m = cf.fit(args.formula, data, **options)
        text = as_json(fit_record(m)) if args.json else m.summary() if args.summary else str(m)
        if draft is not None:
            m.save(draft)
    say(text)
    if args.save is not None:
        remark(f"Saved the model as {args.save}")


def check(args: Namespace) -> None:
    options = _options(args)
    # All columns are read, since one check looks for predictors that were left out.
    with _data(Source.of(args.file), args, [args.formula], keep_all=True) as data:
        m = cf.fit(args.formula, data, **options)
        checks, notes = m.check(args.seed), m.notes
    if args.json:
        return say(as_json(checks_record(m, checks)))
    head: list[Content] = [headline(m.analysis), Lines(model_lines(m.analysis))]
    say(Document([*head, *checks.document().pieces, *notes_section(notes)]))


def compare(args: Namespace) -> None:
    (_compare_families if len(args.formula) == 1 else _compare_formulas)(args, _options(args))


def _compare_families(args: Namespace, options: dict[str, Any]) -> None:
    with _data(Source.of(args.file), args, args.formula) as data:
        table = cf.compare_families(args.formula[0], data, args.zeros, **options)
        notes = [*(data.attrs.get("notes", []) if isinstance(data, pd.DataFrame) else [])]
    notes += table.attrs["notes"]
    if args.json:
        return say(as_json({"formula": args.formula[0], "models": table, "notes": notes}))
    say(Document([Heading(f"Formula: {args.formula[0]}"), *family_grids(table), *notes_section(notes)]))


def _compare_formulas(args: Namespace, options: dict[str, Any]) -> None:
    if args.zeros is not None:
        raise CountfitError(
            "--zeros is for comparing families. With several formulas use --inflation or --hurdle."
        )
    with _data(Source.of(args.file), args, args.formula) as data:
        fits = {f"model {k}": cf.fit(text, data, **options) for k, text in enumerate(args.formula, 1)}
        table = cf.compare(*fits.values(), names=list(fits))
        notes = [f"{name.capitalize()}: {note}" for name, m in fits.items() for note in m.notes]
    notes += table.attrs["notes"]
    if args.json:
        models = [{"model": name, "formula": m.formula, "family": m.family.name} for name, m in fits.items()]
        return say(as_json({"models": models, "table": table, "notes": notes}))
    key = Lines([f"{name}: {m.formula} ({m.family.name})" for name, m in fits.items()])
    say(Document([key, model_grid(table), *notes_section(notes)]))


def report(args: Namespace) -> None:
    options, source = _options(args), Source.of(args.file)
    with (
        atomic_path(args.output, inputs=source.paths) as draft,
        _data(source, args, [args.formula], keep_all=True) as data,
    ):
        cf.fit(args.formula, data, **options).report(draft, data_call=_data_call(source, args))
    remark(f"Wrote {args.output}")


def _data_call(source: Source, args: Namespace) -> str:
    """Python that reads the same data, for the report's script."""
    settings = "".join(f", {name}={value!r}" for name, value in read_options(args).items())
    return f"cf.read({source.name!r}{settings})"


COMMANDS: dict[str, Callable[[Namespace], None]] = {
    "fit": fit,
    "check": check,
    "compare": compare,
    "report": report,
}
