"""The commands that fit models and print them: fit, check, compare and report."""

from argparse import Namespace
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

import pandas as pd

import countfit as cf
from countfit.cli.inputs import fit_options, read_options, with_data
from countfit.cli.records import checks_record, fit_record
from countfit.cli.terminal import remark, say


def fit(args: Namespace) -> None:
    def work(data: Any) -> str:
        m = cf.fit(args.formula, data, **fit_options(args))
        text = cf.files.as_json(fit_record(m)) if args.json else m.summary() if args.summary else str(m)
        if args.explain and not args.json:
            text = cf.show(m.summary() if args.summary else m, "In words", m.explain())
        if draft is not None:
            m.save(draft)
        return text

    inputs = cf.files.Reader(args.file).paths
    # Entered first, so that a path that cannot be written is found before a long fit.
    with nullcontext() if args.save is None else cf.files.atomic_path(args.save, inputs=inputs) as draft:
        text = with_data(args, [args.formula], work)
    say(text)
    if args.save is not None:
        remark(f"Saved the model as {args.save}")


def check(args: Namespace) -> None:
    def work(data: Any) -> str:
        m = cf.fit(args.formula, data, **fit_options(args))
        checks = m.check(args.seed)
        if args.json:
            return cf.files.as_json(checks_record(m, checks))
        return cf.show(m.heading, checks, notes=m.labelled_notes)

    # All columns are read, since one check looks for predictors that were left out.
    say(with_data(args, [args.formula], work, keep_all=True))


def compare(args: Namespace) -> None:
    if args.zeros is not None and len(args.formula) > 1:
        raise cf.CountfitError(
            "--zeros is for comparing families. With several formulas use --inflation or --hurdle."
        )
    work = _compare_families if len(args.formula) == 1 else _compare_formulas
    say(with_data(args, args.formula, partial(work, args)))


def _compare_families(args: Namespace, data: Any) -> str:
    table = cf.compare_families(args.formula[0], data, args.zeros, **fit_options(args))
    notes = data.attrs.get("notes", []) if isinstance(data, pd.DataFrame) else []
    if args.json:
        return cf.files.as_json(
            {"formula": args.formula[0], "models": table, "notes": notes + table.attrs["notes"]}
        )
    return cf.show(f"Formula: {args.formula[0]}", table, notes=notes)


def _compare_formulas(args: Namespace, data: Any) -> str:
    fits = fit_each(args, data)
    table, notes = cf.compare(*fits.values(), names=list(fits)), notes_by_model(fits)
    if args.json:
        models = [{"model": name, "formula": m.formula, "family": m.family.name} for name, m in fits.items()]
        return cf.files.as_json({"models": models, "table": table, "notes": notes + table.attrs["notes"]})
    return cf.show(model_key(fits), table, notes=notes)


def fit_each(args: Namespace, data: Any) -> dict[str, cf.Fit]:
    return {f"model {k}": cf.fit(text, data, **fit_options(args)) for k, text in enumerate(args.formula, 1)}


def model_key(fits: Mapping[str, cf.Fit]) -> list[str]:
    return [f"{name}: {m.formula} ({m.family.name})" for name, m in fits.items()]


def notes_by_model(fits: Mapping[str, cf.Fit]) -> list[str]:
    prefixes = {name: f"{name.capitalize()}: " * (len(fits) > 1) for name in fits}
    return [prefixes[name] + note for name, m in fits.items() for note in m.labelled_notes]


def report(args: Namespace) -> None:
    def work(data: Any) -> None:
        cf.fit(args.formula, data, **fit_options(args)).report(draft, data_call=_data_call(args))

    with cf.files.atomic_path(args.output, inputs=cf.files.Reader(args.file).paths) as draft:
        with_data(args, [args.formula], work, keep_all=True)
    remark(f"Wrote {args.output}")


def _data_call(args: Namespace) -> str:
    """Python that reads the same data, for the report's script."""
    settings = "".join(f", {name}={value!r}" for name, value in read_options(args).items())
    return f"cf.read({args.file!r}{settings})"
