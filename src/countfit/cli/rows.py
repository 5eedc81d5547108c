"""The commands that add results to each row of a file: predict and simulate."""

import os
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

import countfit as cf
from countfit.cli.inputs import export, given, name_and_value, read_options
from countfit.cli.parser import SIMULATE_OPTIONS, family_parameters
from countfit.cli.terminal import remark
from countfit.phrases import plural, quote

STATED = ("family", *SIMULATE_OPTIONS, "truncated", "group_sd")


def predict(args: Namespace) -> None:
    m = cf.load(args.model)

    def results(new: pd.DataFrame) -> pd.DataFrame:
        table = m.predictions(new, args.scale, args.level, args.groups, args.unseen)
        if args.counts:
            chances = m.probabilities(new, args.counts, args.groups, args.unseen)
            table = table.assign(**chances.add_prefix("p_"))
        return table

    _extend(args, args.model, m, results)


def simulate(args: Namespace) -> None:
    if args.coefficients or ("~" in args.source[1:] and not os.path.exists(args.source)):
        return _simulate_formula(args)
    for name in given(args, [*STATED, *family_parameters(), "design"]):
        raise cf.CountfitError(f"{name}= is for simulating from a formula. A saved model has its own.")
    if args.file is None:
        raise cf.CountfitError("A saved model holds no rows. Name a file of predictors after it.")
    if not cf.files.Reader(args.file).is_single:
        raise cf.CountfitError("simulate takes one file of predictors, not a folder or a glob.")
    m, draws = cf.load(args.source), 1 if args.n is None else args.n
    _extend(args, args.source, m, lambda new: m.simulate(draws, args.seed, new))


def _extend(args: Namespace, model: str, m: cf.Fit, results: Callable[[pd.DataFrame], pd.DataFrame]) -> None:
    """Write the input's rows with the results beside them, a file at a time."""
    reader, notes, gaps = cf.files.Reader(args.file, model=m, **read_options(args)), list[str](), list[int]()
    as_text = not args.json and Path(args.output or "").suffix.lower() in ("", ".csv", ".tsv", ".txt")

    def pieces() -> Iterator[pd.DataFrame]:
        for path, new, kept in reader.each(as_text):
            where = "" if reader.is_single else f"In '{os.path.relpath(path)}': "
            try:
                added = results(new)
            except cf.CountfitError as error:
                raise cf.CountfitError(f"{where}{error}") from None
            notes.extend(where + note for note in added.attrs.get("notes", []))
            if "groups" in added.attrs:
                notes.append(f"Predictions are {added.attrs['groups']}.")
            gaps.append(int(added.iloc[:, 0].isna().sum()))
            while set(added.columns) & set(kept.columns):
                added = added.add_prefix("predicted_")
            yield pd.concat([kept, added], axis=1)

    export(pieces(), args, [model, *reader.paths])
    if sum(gaps):
        lack = "a value that the model needs is missing" + " or new" * (vars(args).get("unseen") == "missing")
        notes.append(f"No result for {plural(sum(gaps), 'row')}, where {lack}.")
    remark(*dict.fromkeys([*reader.notes, *notes]))


def _simulate_formula(args: Namespace) -> None:
    if not args.coefficients:
        raise cf.CountfitError("To simulate from a formula, give --coefficients, such as Intercept=1 x=0.3.")
    if args.file is not None and args.design:
        raise cf.CountfitError("Give the predictors either as a file or with --design, not both.")
    design: Any = (
        {name: _column(how) for name, how in map(name_and_value, args.design)} if args.design else None
    )
    if args.file is not None:
        design = cf.read(args.file, **read_options(args))
        remark(*design.attrs.get("notes", []))
    coefficients: Any
    if any("=" in word for word in args.coefficients):
        coefficients = {term: _number(value) for term, value in map(name_and_value, args.coefficients)}
    else:
        coefficients = list(map(_number, args.coefficients))
    settings = {
        "n": args.n,
        "design": design,
        "seed": args.seed,
        **given(args, [*STATED, *family_parameters()]),
    }
    export(cf.simulate(args.source, coefficients, **settings), args, [args.file or "-"])


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise cf.CountfitError(f"{quote(text)} is not a number.") from None


def _column(how: str) -> Any:
    """A column of the design, as `simulate` takes it."""
    if "," in how:
        levels = pd.Series([level.strip() for level in how.split(",")])
        numbers = pd.to_numeric(levels, errors="coerce")
        return (levels if numbers.isna().any() else numbers).tolist()
    if ":" in how:
        return tuple(map(_number, how.split(":", 1)))
    return how if how.isalpha() else _number(how)
