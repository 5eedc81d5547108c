"""The commands that give a table to hand over: table, rate-table, validate and cross-validate."""

import os
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

import pandas as pd

import countfit as cf
from countfit.cli.inputs import export, fit_options, given, name_and_value, read_options, with_data
from countfit.cli.modelling import fit_each, model_key, notes_by_model
from countfit.cli.terminal import progress, remark, say
from countfit.phrases import quote

TABLE_OPTIONS = ("names", "scale", "uncertainty", "stars", "level", "digits", "terms", "caption")
PICTURES = (".png", ".pdf", ".svg")


def table(args: Namespace) -> None:
    def laid_out(fits: Mapping[str, cf.Fit]) -> Any:
        found = cf.table(*fits.values(), labels=fit_options(args).get("labels"), **given(args, TABLE_OPTIONS))
        remark(*notes_by_model(fits))
        return found

    has_formulas = any("~" in word and not os.path.exists(word) for word in args.formula)
    if args.file.lower().endswith(".json") and not has_formulas:
        for name in fit_options(args).keys() - {"labels"}:
            raise cf.CountfitError(f"`{name}` is for fitting a formula. A saved model has its own.")
        inputs = [args.file, *args.formula]
        found = laid_out({f"model {k}": cf.load(path) for k, path in enumerate(inputs, 1)})
    elif not args.formula:
        raise cf.CountfitError("Give formulas after the file, or the .json files of saved models.")
    else:
        inputs = cf.files.Reader(args.file).paths
        found = with_data(args, args.formula, lambda data: laid_out(fit_each(args, data)))
    if args.output is None:
        return say(found)
    with cf.files.atomic_path(args.output, inputs=inputs) as draft:
        found.save(draft)
    remark(f"Wrote {args.output}")


def rate_table(args: Namespace) -> None:
    base = "exposure" if args.base == ["exposure"] else dict(map(name_and_value, args.base or ()))

    def work(data: Any) -> tuple[cf.Fit, pd.DataFrame, list[str]]:
        m = cf.fit(args.formula, data, **fit_options(args))
        return m, m.rate_table(base, args.level), m.labelled_notes

    m, rates, notes = with_data(args, [args.formula], work)
    rates.attrs["notes"] += notes
    inputs = cf.files.Reader(args.file).paths
    hand_over(rates, args, inputs, {"formula": m.formula}, cf.show(m.heading, rates))


def validate(args: Namespace) -> None:
    if args.plot is not None:
        require_picture("--plot", args.plot)
    m = cf.load(args.model)
    reader = cf.files.Reader(args.file, model=m, **read_options(args))
    inputs = [args.model, *reader.paths]
    with progress("Working"):
        found = m.validate(
            reader.read() if reader.is_single else reader.to_dask(), args.level, args.groups, args.unseen
        )
        totals, notes = found.table(args.by), list(dict.fromkeys([*reader.notes, *found.notes]))
    if args.plot is not None:
        with cf.files.atomic_path(args.plot, inputs=inputs) as draft:
            found.plot(by=args.by).savefig(draft, dpi=150)
        remark(f"Wrote {args.plot}")
    shown = cf.show(found.document(args.by), notes=[note for note in notes if note not in found.notes])
    totals.attrs["notes"] = [*(f"{name}: {value:.6g}" for name, value in found.scores.items()), *notes]
    record = {"formula": m.formula, "nobs": found.nobs, "scores": found.scores, "notes": notes}
    hand_over(totals, args, inputs, record, shown)


def cross_validate(args: Namespace) -> None:
    def work(data: Any) -> tuple[list[str], pd.DataFrame]:
        fits, options = fit_each(args, data), given(args, ("folds", "by", "seed", "level", "unseen"))
        time = args.time if args.by is None else None
        scores = cf.cross_validate(*fits.values(), names=args.names or list(fits), time=time, **options)
        return model_key(dict(zip(scores.index, fits.values(), strict=True))), scores

    key, scores = with_data(args, args.formula, work)
    inputs = cf.files.Reader(args.file).paths
    hand_over(scores, args, inputs, {"formulas": args.formula}, cf.show(key, scores))


def require_picture(flag: str, path: str) -> None:
    if not path.lower().endswith(PICTURES):
        raise cf.CountfitError(f"{flag} must end in .png, .pdf or .svg, and {quote(path)} does not.")


def hand_over(
    table: pd.DataFrame, args: Namespace, inputs: list[str], record: dict[str, Any], shown: str
) -> None:
    """To a file with its notes as remarks, or else as JSON or in print."""
    if args.output is not None:
        export(table, args, inputs)
        remark(*table.attrs["notes"])
    elif args.json:
        about = {name: table.attrs[name] for name in ("method", "notes")}
        say(cf.files.as_json({**about, **record, "table": table}))
    else:
        say(shown)
