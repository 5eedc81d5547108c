"""The commands that write a row for each row: predict and simulate."""

import os
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

import countfit as cf
from countfit.api.result import Fit
from countfit.cli.export import export
from countfit.cli.inputs import given, read_options
from countfit.cli.parser import PARAMETERS, SIMULATE_OPTIONS
from countfit.cli.terminal import remark
from countfit.data.files.folder import find_pieces
from countfit.data.files.frame import Contents, read_file
from countfit.data.files.options import Options
from countfit.data.files.paths import Source
from countfit.design.formula import columns_in
from countfit.design.syntax import title
from countfit.design.usage import factor_columns
from countfit.errors import CountfitError
from countfit.phrases import plural, quote

STATED = ("family", *SIMULATE_OPTIONS, "truncated", *PARAMETERS)


def predict(args: Namespace) -> None:
    m = cf.load(args.model)

    def results(new: pd.DataFrame) -> pd.DataFrame:
        table = m.predictions(new, args.scale, args.level, args.groups)
        if args.counts:
            table = table.assign(**m.probabilities(new, args.counts, args.groups).add_prefix("p_"))
        return table

    _extend(args, args.model, m, results)


def simulate(args: Namespace) -> None:
    if args.coefficients or ("~" in args.source[1:] and not os.path.exists(args.source)):
        return _simulate_formula(args)
    for name in given(args, [*STATED, "design"]):
        raise CountfitError(f"{name}= is for simulating from a formula. A saved model has its own.")
    if args.file is None:
        raise CountfitError("A saved model holds no rows. Name a file of predictors after it.")
    if not Source.of(args.file).is_single:
        raise CountfitError("simulate takes one file of predictors, not a folder or a glob.")
    m, draws = cf.load(args.source), 1 if args.n is None else args.n
    _extend(args, args.source, m, lambda new: m.simulate(draws, args.seed, new))


def _extend(args: Namespace, model: str, m: Fit, results: Callable[[pd.DataFrame], pd.DataFrame]) -> None:
    """Write the input's rows with the results beside them, a file at a time."""
    source, notes, gaps = Source.of(args.file), list[str](), list[int]()

    def files() -> Iterator[tuple[str, Contents]]:
        options = _options_for(m, args)
        if source.is_single:
            yield "", read_file(source.name, options, load_all=True)
            return
        found, remarks = find_pieces(source, options)
        notes.extend(remarks)
        for piece in found:
            yield f"In '{os.path.relpath(piece.path)}': ", piece.contents(load_all=True)

    def pieces(as_written: bool) -> Iterator[pd.DataFrame]:
        for where, contents in files():
            try:
                added = results(contents.frame())
            except CountfitError as error:
                raise CountfitError(f"{where}{error}") from None
            notes.extend(contents.notes)
            if "groups" in added.attrs:
                notes.append(f"Predictions are {added.attrs['groups']}.")
            gaps.append(int(added.iloc[:, 0].isna().sum()))
            kept = contents.cells() if as_written else contents.as_stored()
            while set(added.columns) & set(kept.columns):
                added = added.add_prefix("predicted_")
            yield pd.concat([kept, added], axis=1)

    export(pieces, args, [model, *source.paths])
    if sum(gaps):
        notes.append(
            f"No result for {plural(sum(gaps), 'row')}, where a value that the model needs is missing."
        )
    remark(*dict.fromkeys(notes))


def _options_for(m: Fit, args: Namespace) -> Options:
    """Read codes as they were in fitting: of 1.1, 1.10 and 2A, a file may have only the first two."""
    model = m.analysis.design
    labels = {
        name: levels.names for name, levels in factor_columns(model).items() if levels.values.dtype == object
    }
    for node in (term.grouping for term in model.latent):
        names, levels = columns_in([node]), model.groupings[title(node)]
        if levels.values.dtype == object:
            parts = (level.split("^", len(names) - 1) for level in levels.names)
            labels |= dict(zip(names, map(list, zip(*parts, strict=True)), strict=False))
    options = Options.checked(expect=model.spec.prediction_columns, **read_options(args))
    return replace(options, words=frozenset(name for name in labels if not _are_numbers(set(labels[name]))))


def _are_numbers(labels: set[str]) -> bool:
    """These are matched by value, so that 1 is still 01 after a spreadsheet has dropped the zero."""
    return all(map(str.isdecimal, labels)) and len({label.lstrip("0") for label in labels}) == len(labels)


def _simulate_formula(args: Namespace) -> None:
    if not args.coefficients:
        raise CountfitError("To simulate from a formula, give --coefficients, such as Intercept=1 x=0.3.")
    if args.file is not None and args.design:
        raise CountfitError("Give the predictors either as a file or with --design, not both.")
    design: Any = {name: _column(how) for name, how in map(_pair, args.design)} if args.design else None
    if args.file is not None:
        design = cf.read(args.file, **read_options(args))
        remark(*design.attrs.get("notes", []))
    coefficients: Any
    if any("=" in word for word in args.coefficients):
        coefficients = {term: _number(value) for term, value in map(_pair, args.coefficients)}
    else:
        coefficients = list(map(_number, args.coefficients))
    settings = {"n": args.n, "design": design, "seed": args.seed, **given(args, STATED)}
    export(lambda _: iter([cf.simulate(args.source, coefficients, **settings)]), args, [args.file or "-"])


def _pair(word: str) -> tuple[str, str]:
    name, _, value = word.rpartition("=")
    if not (name and value):
        raise CountfitError(
            f"{quote(word)} must be a name and a value, with no spaces around '=', as in x=1."
        )
    return name, value


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise CountfitError(f"{quote(text)} is not a number.") from None


def _column(how: str) -> Any:
    """A column of the design, as `simulate` takes it."""
    if "," in how:
        levels = pd.Series([level.strip() for level in how.split(",")])
        numbers = pd.to_numeric(levels, errors="coerce")
        return (levels if numbers.isna().any() else numbers).tolist()
    if ":" in how:
        return tuple(map(_number, how.split(":", 1)))
    return how if how.isalpha() else _number(how)


COMMANDS: dict[str, Callable[[Namespace], None]] = {"predict": predict, "simulate": simulate}
