"""The commands that put a question to one model: test, means, effects, smooths, prevented and plot."""

import re
from argparse import Namespace
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import pandas as pd

import countfit as cf
from countfit.cli.inputs import fit_options, given, name_and_value, read_options, with_data
from countfit.cli.records import if_any
from countfit.cli.tables import hand_over, require_picture
from countfit.cli.terminal import remark

SMOOTH_TESTS = "A smooth has a Wald test of its whole curve, and its df is the effective degrees of freedom."
Result = TypeVar("Result")


def test(args: Namespace) -> None:
    def ask(m: cf.Fit) -> pd.DataFrame:
        if args.hypothesis:
            return m.hypothesis(*args.hypothesis, level=args.level)
        terms, curves = m.anova(args.type), if_any(m.smooths)
        return terms if curves is None else _with_smooths(terms, curves)

    _answer(args, ask)


def _with_smooths(terms: pd.DataFrame, curves: pd.DataFrame) -> pd.DataFrame:
    """One table of both kinds of test."""
    table = pd.concat([terms, curves.rename(columns={"edf": "df"})]).rename_axis("term")
    table.attrs = terms.attrs | {"row_labels": terms.attrs["row_labels"] | curves.attrs["row_labels"]}
    table.attrs["notes"] = [*terms.attrs.get("notes", []), *curves.attrs.get("notes", []), SMOOTH_TESTS]
    return table


def means(args: Namespace) -> None:
    options = _margin_options(args)
    if args.compare is None:
        return _answer(args, lambda m: m.adjusted_means(args.factor, **options))
    _answer(args, lambda m: m.pairwise(args.factor, compare=args.compare, **options))


def effects(args: Namespace) -> None:
    options = _margin_options(args)
    _answer(args, lambda m: m.marginal_effects(args.variables, **options))


def smooths(args: Namespace) -> None:
    _answer(args, lambda m: m.smooth_ratios(_settings(args.at), _settings(args.reference), args.level))


def prevented(args: Namespace) -> None:
    _answer(args, lambda m: m.prevented(_intervention(args.without), args.level))


def plot(args: Namespace) -> None:
    require_picture("--output", args.output)
    options = given(args, ("by", "scale", "terms", "term", "level", "per"))
    options |= {name: _settings(words) for name, words in given(args, ("at", "reference")).items()}
    options |= {"x": args.x[0] if len(args.x) == 1 else args.x} if args.x else {}
    options |= {"without": _intervention(args.without)} if args.without else {}
    with cf.files.atomic_path(args.output, inputs=cf.files.Reader(args.file).paths) as draft:
        m, figure = _ask(args, lambda m: m.plot(args.kind, **options), keep_all=True)
        figure.savefig(draft, dpi=200)
    remark(*m.labelled_notes, f"Wrote {args.output}")


def _ask(args: Namespace, ask: Callable[[cf.Fit], Result], keep_all: bool = False) -> tuple[cf.Fit, Result]:
    def work(data: Any) -> tuple[cf.Fit, Result]:
        m = cf.fit(args.formula, data, **fit_options(args))
        _ = m.notes  # They are worked out now, while any Dask cluster is still connected.
        return m, ask(m)

    return with_data(args, [args.formula], work, keep_all)


def _answer(args: Namespace, ask: Callable[[cf.Fit], pd.DataFrame]) -> None:
    m, table = _ask(args, ask)
    table.attrs["notes"] = [*table.attrs.get("notes", []), *m.labelled_notes]
    inputs = [*cf.files.Reader(args.file).paths, *given(args, ["population"]).values()]
    hand_over(table, args, inputs, {"formula": m.formula}, cf.show(m.heading, table))


def _margin_options(args: Namespace) -> dict[str, Any]:
    options = given(args, ("by", "per", "scale", "level")) | {"at": _settings(args.at)}
    if args.population is not None:
        options["population"] = cf.read(args.population, **read_options(args))
    return options


def _settings(words: Iterable[str] | None) -> dict[str, Any]:
    """From words such as age=40. A name that is given several times has a list of values."""
    found = dict[str, list[Any]]()
    for name, text in map(name_and_value, words or ()):
        found.setdefault(name, []).append(_value(text))
    return {name: values[0] if len(values) == 1 else values for name, values in found.items()}


def _value(text: str) -> str | float:
    """A code such as 007 stays as it is written."""
    return float(text) if re.fullmatch(r"-?(0|[1-9]\d*|(?=\.))(\.\d+)?", text) else text


def _intervention(words: list[str]) -> Any:
    return _settings(words) if all("=" in word and "(" not in word for word in words) else words
