"""The command's arguments and help. Options have the library's names, and the library checks their values."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from textwrap import fill
from typing import Any, NoReturn

import countfit as cf
from countfit.cli.examples import EXAMPLES, USAGES
from countfit.phrases import capital, suggest

FIT_OPTIONS = {
    "family": (
        "NAME",
        "auto (the default), or a name such as poisson or negbin; an unknown name lists them all",
    ),
    "link": ("NAME", "log, identity or sqrt; for counts out of a total, logit, log or cloglog"),
    "exposure": ("COLUMN", "multiplies the mean, as years at risk do"),
    "weights": ("COLUMN", "multiplies each row's log-likelihood"),
    "frequency": ("COLUMN", "how many identical rows each row stands for"),
    "se": ("KIND", "standard errors: model, hc0, hc3 or newey-west"),
    "time": ("COLUMN", "puts the rows in order; those near in time may be correlated"),
    "inflation": ("FORMULA", 'for the chance of an extra zero, such as "~ 1"'),
    "hurdle": ("FORMULA", "for the chance of a count above zero"),
    "dispersion": ("FORMULA", "for the family's dispersion"),
}
READ_OPTIONS = {
    "sheet": ("SHEET", "a workbook's sheet, by name or position from 1"),
    "encoding": ("NAME", "of text files, such as cp1252 (default: utf-8)"),
    "separator": ("MARK", "between cells: one character, tab or space"),
    "decimal": ("MARK", "before decimals: . or ,"),
    "thousands": ("MARK", "between thousands"),
}
SIMULATE_OPTIONS = ("link", "exposure", "inflation", "hurdle", "dispersion")
FILE_HELP = "CSV or other delimited text, Excel, Parquet or Stata; - for standard input"
FILES_HELP = f"{FILE_HELP}; or a folder or quoted glob of files"
FORMULA_HELP = 'as in R, in quotes: "claims ~ age + region"'


class Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when an option is added.
        super().__init__(formatter_class=RawDescriptionHelpFormatter, allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"countfit: error: {message}\nSee {self.prog} --help.\n")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        found, extra = super().parse_known_args(args, namespace)
        if extra and "family" in vars(found):
            # Only now are the families asked for their parameters, since that loads NumPy.
            for name in family_parameters().keys() - vars(found).keys():
                self.add_argument(f"--{name.replace('_', '-')}", type=float)
            found, extra = super().parse_known_args(args, namespace)
        for flag in (word.partition("=")[0] for word in extra if word.startswith("--")):
            known = [f"--{name.replace('_', '-')}" for name in vars(found)]
            advice = suggest(flag, known)
            self.error(f"There is no option {flag!r}. {advice if advice.endswith('?') else ''}".strip())
        if extra:
            self.error(f"{extra[0]!r} was not expected. Put a formula, or a glob of files, in quotes.")
        return found, extra


def family_parameters() -> dict[str, list[str]]:
    """The names of the parameters that can be stated, each with the families that have it."""
    found: dict[str, list[str]] = {}
    for name, family in cf.families.FAMILIES.items():
        if family.parameter is not None and family.parameter not in FIT_OPTIONS:
            found.setdefault(family.parameter, []).append(name)
    return found


def build_parser() -> ArgumentParser:
    parser = Parser(
        prog="countfit",
        description="Regression on counts: fit, check, interpret, predict and report.",
        epilog="examples:" + EXAMPLES["countfit"],
    )
    parser.add_argument("--version", action="version", version=f"countfit {cf.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (add_arguments, purpose) in COMMANDS.items():
        description, epilog = fill(capital(purpose) + ".", 78), "examples:" + EXAMPLES[name]
        usage = f"countfit {name} {USAGES.get(name, 'FILE FORMULA')} [options]"
        command = commands.add_parser(name, help=purpose, usage=usage, description=description, epilog=epilog)
        add_arguments(command)
        _add_reading(command)
    return parser


def _add_texts(group: Any, options: dict[str, tuple[str, str]]) -> None:
    for name, (metavar, purpose) in options.items():
        group.add_argument(f"--{name}", metavar=metavar, help=purpose)


def _add_reading(command: ArgumentParser) -> None:
    group = command.add_argument_group("reading the file")
    _add_texts(group, READ_OPTIONS)
    purpose = "a cell that means a missing value; may be repeated (default: NA)"
    group.add_argument("--missing", action="append", metavar="TEXT", help=purpose)
    purpose = "a column of codes, to be read as written; may be repeated"
    group.add_argument("--text", action="append", metavar="COLUMN", help=purpose)


def _add_json(command: ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", help="give the result as JSON")


def _add_seed(command: ArgumentParser) -> None:
    command.add_argument("--seed", type=int, default=0, help="of the random draws (default: 0)")


def _add_truncated(group: Any) -> None:
    group.add_argument("--truncated", action="store_true", help="zeros cannot be observed")


def _add_model(command: ArgumentParser, formulas: Any = None) -> None:
    command.add_argument("file", metavar="FILE", help=FILES_HELP)
    command.add_argument("formula", metavar="FORMULA", nargs=formulas, help=FORMULA_HELP)
    command.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster to do the work")
    group = command.add_argument_group(
        "the model", "A family's parameter is estimated, unless it is given, as in --theta 2."
    )
    _add_texts(group, FIT_OPTIONS)
    _add_truncated(group)
    purpose = "groups whose rows may be correlated: a column, or a^b for pairs; may be repeated"
    group.add_argument("--cluster", action="append", metavar="COLUMN", help=purpose)
    group.add_argument("--lags", type=int, metavar="N", help="of --se newey-west")
    purpose = "your own words: COLUMN=TEXT, or a .json file with units and levels too; may be repeated"
    group.add_argument("--labels", action="append", metavar="LABEL", help=purpose)


def _add_level(command: ArgumentParser) -> None:
    command.add_argument("--level", type=float, default=0.95, help="of the intervals (default: 0.95)")


def _add_unseen(command: ArgumentParser, default: str = "error for a factor") -> None:
    purpose = f"for a level that was not fitted: error, missing or average (default: {default})"
    command.add_argument("--unseen", metavar="POLICY", help=purpose)


def _add_new_rows(command: ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help="a file written by fit --save")
    command.add_argument("file", metavar="FILE", help=FILES_HELP)
    groups = "with random terms: conditional (the default) or average"
    command.add_argument("--groups", default="conditional", help=groups)
    _add_level(command)
    _add_unseen(command)


def _add_names(command: ArgumentParser) -> None:
    command.add_argument("--names", nargs="+", metavar="NAME", help="what to call the models")


def _add_output(command: ArgumentParser, default: str = "CSV on standard output") -> None:
    purpose = f"a .csv, .tsv, .xlsx, .parquet or .json file (default: {default})"
    command.add_argument("--output", "-o", metavar="PATH", help=purpose)
    _add_json(command)


def _fit(command: ArgumentParser) -> None:
    _add_model(command)
    command.add_argument("--summary", action="store_true", help="print the table that R prints")
    command.add_argument("--explain", action="store_true", help="add each effect as a sentence")
    command.add_argument("--save", metavar="PATH", help="write the model as JSON, for predict and simulate")
    _add_json(command)


def _check(command: ArgumentParser) -> None:
    _add_model(command)
    _add_seed(command)
    _add_json(command)


def _compare(command: ArgumentParser) -> None:
    _add_model(command, "+")
    command.add_argument("--zeros", metavar="FORMULA", help="of the zero parts, when families are compared")
    _add_json(command)


def _report(command: ArgumentParser) -> None:
    _add_model(command)
    command.add_argument("--output", "-o", metavar="PATH", required=True, help="the HTML file to write")


def _table(command: ArgumentParser) -> None:
    _add_model(command, "*")
    purpose = "a .tex, .md, .html, .docx or .xlsx file (default: print the table)"
    command.add_argument("--output", "-o", metavar="PATH", help=purpose)
    _add_names(command)
    _add_level(command)
    command.add_argument("--scale", help="ratio (the default, if the models have ratios) or coefficient")
    command.add_argument("--uncertainty", metavar="KIND", help="interval (the default) or se")
    command.add_argument("--stars", action="store_true", help="mark p-values below 0.05, 0.01 and 0.001")
    command.add_argument("--digits", type=int, metavar="N", help="significant digits (default: 3)")
    command.add_argument("--terms", nargs="+", metavar="TERM", help="show only these terms or coefficients")
    command.add_argument("--caption", metavar="TEXT", help="the table's title")


def _add_values(command: ArgumentParser, name: str, purpose: str) -> None:
    command.add_argument(f"--{name}", nargs="+", action="extend", metavar="COLUMN=VALUE", help=purpose)


def _add_without(command: ArgumentParser, required: bool) -> None:
    purpose = "the intervention: a 0/1 column, a term such as treated:post, or COLUMN=VALUE"
    command.add_argument("--without", nargs="+", required=required, metavar="WHAT", help=purpose)


def _add_question(command: ArgumentParser) -> None:
    _add_model(command)
    _add_level(command)
    _add_output(command, "print the table")


def _add_margins(command: ArgumentParser) -> None:
    _add_question(command)
    command.add_argument("--by", nargs="+", metavar="FACTOR", help="repeat the table for each of its levels")
    _add_values(command, "at", "hold a predictor; name it again for a table at each value")
    command.add_argument("--population", metavar="FILE", help="rows to average over, such as a standard")
    command.add_argument("--per", type=float, metavar="N", help="give rates per N units of exposure")
    command.add_argument("--scale", help="response (the default) or rate")


def _test(command: ArgumentParser) -> None:
    _add_question(command)
    kinds = command.add_mutually_exclusive_group()
    kinds.add_argument("--type", type=int, default=2, help="of the tests of terms: 1, 2 (the default) or 3")
    purpose = 'test equations in the coefficients, such as "a = b", singly and together'
    kinds.add_argument("--hypothesis", nargs="+", action="extend", metavar="TEXT", help=purpose)


def _means(command: ArgumentParser) -> None:
    _add_margins(command)
    command.add_argument("factor", metavar="FACTOR", help="every row is set to each of its levels in turn")
    command.add_argument("--compare", metavar="HOW", help="compare each pair of levels: ratio or difference")


def _effects(command: ArgumentParser) -> None:
    _add_margins(command)
    command.add_argument("--variables", nargs="+", metavar="COLUMN", help="only these predictors")


def _smooths(command: ArgumentParser) -> None:
    _add_question(command)
    _add_values(command, "at", "values to compare (default: those that tell the shape)")
    _add_values(command, "reference", "the value to compare them with")


def _prevented(command: ArgumentParser) -> None:
    _add_question(command)
    _add_without(command, True)


def _plot(command: ArgumentParser) -> None:
    _add_model(command)
    command.add_argument("--output", "-o", metavar="PATH", required=True, help="a .png, .pdf or .svg file")
    purpose = "diagnostics (the default), effects, smooth, forest, event and others; a wrong name lists them"
    command.add_argument("--kind", default="diagnostics", help=purpose)
    command.add_argument("--x", nargs="+", metavar="COLUMN", help="what to plot against")
    command.add_argument("--by", metavar="COLUMN", help="draw effects for each of its levels")
    _add_values(command, "at", "hold a predictor")
    _add_values(command, "reference", "draw a smooth as a ratio against this value")
    command.add_argument("--scale", help="of effects: response, rate or link")
    command.add_argument("--terms", nargs="+", metavar="TERM", help="the coefficients of a forest plot")
    command.add_argument("--term", help="of an event plot")
    _add_without(command, False)
    command.add_argument("--level", type=float, help="of the intervals (default: 0.95)")


def _rate_table(command: ArgumentParser) -> None:
    _add_model(command)
    purpose = "exposure, for the levels with most exposure; or FACTOR=LEVEL, which may be repeated"
    command.add_argument("--base", action="append", metavar="HOW", help=purpose)
    _add_level(command)
    _add_output(command, "print the table")


def _validate(command: ArgumentParser) -> None:
    _add_new_rows(command)
    command.add_argument("--by", metavar="COLUMN", help="give actual over expected by this column")
    command.add_argument("--plot", metavar="PATH", help="draw lift and calibration, as .png, .pdf or .svg")
    _add_output(command, "print the table")


def _cross_validate(command: ArgumentParser) -> None:
    _add_model(command, "+")
    command.add_argument("--folds", type=int, default=5, help="how many (default: 5)")
    command.add_argument(
        "--by", metavar="COLUMN", help="hold out its groups whole; --time holds out later rows"
    )
    _add_names(command)
    _add_seed(command)
    _add_level(command)
    _add_unseen(command, "average")
    _add_output(command, "print the table")


def _predict(command: ArgumentParser) -> None:
    _add_new_rows(command)
    scales = "response (the default), rate, link, count, zero or dispersion"
    command.add_argument("--scale", default="response", help=scales)
    command.add_argument("--counts", type=int, nargs="+", metavar="K", help="add these counts' probabilities")
    _add_output(command)


def _simulate(command: ArgumentParser) -> None:
    command.add_argument("source", metavar="MODEL", help="a file written by fit --save, or a formula")
    command.add_argument("file", metavar="FILE", nargs="?", help=f"the predictors: {FILE_HELP}")
    size = "from a saved model, draws for each row (default: 1); from a formula, rows"
    command.add_argument("--n", type=int, help=size)
    _add_seed(command)
    _add_output(command)
    group = command.add_argument_group(
        "from a formula", "Give the family's parameter by its name, as in --theta 2."
    )
    stated = "on the link's scale; terms left out are 0. Or all the numbers, in order"
    group.add_argument("--coefficients", nargs="+", action="extend", metavar="TERM=B", help=stated)
    design = "in place of FILE: x=normal (the default), a range x=0:10, levels g=a,b or a constant t=2"
    group.add_argument("--design", nargs="+", action="extend", metavar="COLUMN=HOW", help=design)
    group.add_argument("--family", metavar="NAME", help="as for fit (default: poisson)")
    _add_texts(group, {name: FIT_OPTIONS[name] for name in SIMULATE_OPTIONS})
    _add_truncated(group)
    group.add_argument("--group-sd", type=float, help="of a random intercept")


COMMANDS = {
    "fit": (_fit, "fit a model and print its rate ratios"),
    "check": (_check, "test dispersion, zeros, fit, outliers and omitted terms"),
    "compare": (_compare, "compare the usual families, or several formulas"),
    "report": (_report, "write the whole analysis as one HTML file"),
    "table": (_table, "set models side by side in a table for a paper"),
    "plot": (_plot, "draw a model's effects, smooths or diagnostics"),
    "test": (_test, "test each term, or equations in the coefficients"),
    "means": (_means, "give adjusted means or standardised rates, or compare them"),
    "effects": (_effects, "give average slopes and differences"),
    "smooths": (_smooths, "give ratios between values along each smooth"),
    "prevented": (_prevented, "count the events that an intervention prevented"),
    "rate-table": (_rate_table, "list each level's relativity, exposure and events"),
    "predict": (_predict, "add a saved model's predictions to a file's rows"),
    "validate": (_validate, "score a saved model on new rows"),
    "cross-validate": (_cross_validate, "score formulas on rows that are held out in turn"),
    "simulate": (_simulate, "draw counts from a saved model or from a formula"),
}
