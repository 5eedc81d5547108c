"""The command's arguments and help. Options have the library's names, and the library checks their values."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from textwrap import fill
from typing import Any, NoReturn

from countfit import __version__
from countfit.phrases import capital, suggest

FIT_OPTIONS = {
    "family": (
        "NAME",
        "auto (the default), or a name such as poisson or negbin; an unknown name lists them all",
    ),
    "link": ("NAME", "log, identity or sqrt"),
    "exposure": ("COLUMN", "multiplies the mean, as years at risk do"),
    "weights": ("COLUMN", "multiplies each row's log-likelihood"),
    "frequency": ("COLUMN", "how many identical rows each row stands for"),
    "se": ("KIND", "standard errors: model, hc0 or hc3"),
    "cluster": ("COLUMN", "groups whose rows may be correlated"),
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
PARAMETERS = {
    "theta": "of negbin: the variance is mu + mu^2/theta",
    "alpha": "of negbin1; or of negbin, as 1/theta",
    "phi": "of genpois",
    "nu": "of compois",
    "sigma": "of gaussian",
    "group_sd": "of a random intercept",
}
FILE_HELP = "CSV or other delimited text, Excel, Parquet or Stata; - for standard input"
FILES_HELP = f"{FILE_HELP}; or a folder or quoted glob of files"
FORMULA_HELP = 'as in R, in quotes: "claims ~ age + region"'

USAGES = {
    "compare": "FILE FORMULA [FORMULA ...]",
    "report": "FILE FORMULA --output PATH",
    "predict": "MODEL FILE",
    "simulate": "(MODEL FILE | FORMULA [FILE])",
}
EXAMPLES = {
    "countfit": """
  countfit fit ships.csv "incidents ~ ship + year" --exposure service
  countfit check visits.xlsx "visits ~ age + sex" --family poisson
  countfit report visits.xlsx "visits ~ age + sex" --output visits.html
  countfit fit visits.xlsx "visits ~ age + sex" --save model.json
  countfit predict model.json new.csv --output predicted.csv

For a command's options: countfit COMMAND --help""",
    "fit": """
  countfit fit ships.csv "incidents ~ ship + year" --exposure service
  countfit fit quine.csv "Days ~ Eth * Age" --family negbin --summary
  countfit fit fish.csv "count ~ cover + (1 | site)" --inflation "~ 1"
  countfit fit "claims/*.parquet" "claims ~ age + region" --save model.json""",
    "check": """
  countfit check quine.csv "Days ~ Eth + Age" --family poisson""",
    "compare": """
  countfit compare quine.csv "Days ~ Eth + Age"
  countfit compare quine.csv "Days ~ Eth" "Days ~ Eth * Age" --family negbin""",
    "report": """
  countfit report quine.csv "Days ~ Eth + Age" --output quine.html""",
    "predict": """
  countfit predict model.json new.csv --output predicted.csv
  countfit predict model.json new.csv --scale rate --level 0.9
  countfit predict model.json new.csv --counts 0 1 2""",
    "simulate": """
  countfit simulate model.json new.csv --n 5
  countfit simulate "y ~ dose + arm" --coefficients Intercept=1 "arm[T.b]=0.4" \\
      --design dose=0:10 arm=a,b --family negbin --theta 2 --n 200""",
}


class Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when an option is added.
        super().__init__(formatter_class=RawDescriptionHelpFormatter, allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"countfit: error: {message}\nSee {self.prog} --help.\n")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        found, extra = super().parse_known_args(args, namespace)
        for flag in (word.partition("=")[0] for word in extra if word.startswith("--")):
            known = [f"--{name.replace('_', '-')}" for name in vars(found)]
            advice = suggest(flag, known)
            self.error(f"There is no option {flag!r}. {advice if advice.endswith('?') else ''}".strip())
        if extra:
            self.error(f"{extra[0]!r} was not expected. Put a formula, or a glob of files, in quotes.")
        return found, extra


def build_parser() -> ArgumentParser:
    parser = Parser(
        prog="countfit",
        description="Regression on counts: fit, check, interpret, predict and report.",
        epilog="examples:" + EXAMPLES["countfit"],
    )
    parser.add_argument("--version", action="version", version=f"countfit {__version__}")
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
    group = command.add_argument_group("the model")
    _add_texts(group, FIT_OPTIONS)
    _add_truncated(group)
    group.add_argument(
        "--theta", type=float, help="a negative binomial with this theta, not an estimated one"
    )


def _add_output(command: ArgumentParser) -> None:
    purpose = "a .csv, .tsv, .parquet or .json file (default: CSV on standard output)"
    command.add_argument("--output", "-o", metavar="PATH", help=purpose)
    _add_json(command)


def _fit(command: ArgumentParser) -> None:
    _add_model(command)
    command.add_argument("--summary", action="store_true", help="print the table that R prints")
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


def _predict(command: ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help="a file written by fit --save")
    command.add_argument("file", metavar="FILE", help=FILES_HELP)
    scales = "response (the default), rate, link, count, zero or dispersion"
    command.add_argument("--scale", default="response", help=scales)
    command.add_argument("--level", type=float, default=0.95, help="of the intervals (default: 0.95)")
    groups = "with a random intercept: conditional (the default) or average"
    command.add_argument("--groups", default="conditional", help=groups)
    command.add_argument("--counts", type=int, nargs="+", metavar="K", help="add these counts' probabilities")
    _add_output(command)


def _simulate(command: ArgumentParser) -> None:
    command.add_argument("source", metavar="MODEL", help="a file written by fit --save, or a formula")
    command.add_argument("file", metavar="FILE", nargs="?", help=f"the predictors: {FILE_HELP}")
    size = "from a saved model, draws for each row (default: 1); from a formula, rows"
    command.add_argument("--n", type=int, help=size)
    _add_seed(command)
    _add_output(command)
    group = command.add_argument_group("from a formula")
    stated = "on the link's scale; terms left out are 0. Or all the numbers, in order"
    group.add_argument("--coefficients", nargs="+", action="extend", metavar="TERM=B", help=stated)
    design = "in place of FILE: x=normal (the default), a range x=0:10, levels g=a,b or a constant t=2"
    group.add_argument("--design", nargs="+", action="extend", metavar="COLUMN=HOW", help=design)
    group.add_argument("--family", metavar="NAME", help="as for fit (default: poisson)")
    _add_texts(group, {name: FIT_OPTIONS[name] for name in SIMULATE_OPTIONS})
    _add_truncated(group)
    for name, purpose in PARAMETERS.items():
        group.add_argument(f"--{name.replace('_', '-')}", type=float, help=purpose)


COMMANDS = {
    "fit": (_fit, "fit a model and print its rate ratios"),
    "check": (_check, "test dispersion, zeros, fit, outliers and omitted terms"),
    "compare": (_compare, "compare the usual families, or several formulas"),
    "report": (_report, "write the whole analysis as one HTML file"),
    "predict": (_predict, "add a saved model's predictions to a file's rows"),
    "simulate": (_simulate, "draw counts from a saved model or from a formula"),
}
