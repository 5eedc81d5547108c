"""Every public call says what it is for and what each argument means, and its examples are true."""

import doctest
import inspect
import re

import matplotlib
import pytest
from matplotlib import pyplot

import countfit as cf
from countfit.api.comparison import LikelihoodRatio
from countfit.api.distributions import Distribution
from countfit.api.paper import PaperTable
from countfit.api.validation import Validation
from countfit.diagnostics.check import Check
from countfit.inference.step import Step
from countfit.present.checks import Checks
from countfit.sklearn import CountRegressor

CALLS = [
    *(each for name in cf.__all__ if inspect.isfunction(each := getattr(cf, name))),
    *(cf.datasets.load, cf.datasets.names, cf.datasets.credit, cf.files.columns_used, cf.files.Reader),
    *(cf.Poisson, cf.NegativeBinomial, cf.NegBin, CountRegressor),
]
RESULTS = [cf.Fit, Validation, PaperTable, Distribution, LikelihoodRatio, Checks, Check, Step]
INTERNAL = {"document", "verdicts", "untested", "within"}  # for the printout and the report


def methods(owner):
    found = inspect.getmembers(owner, inspect.isfunction)
    return [
        method
        for name, method in found
        if method.__module__.startswith("countfit") and not name.startswith("_") and name not in INTERNAL
    ]


METHODS = [method for owner in (*RESULTS, CountRegressor, cf.files.Reader) for method in methods(owner)]
WITH_EXAMPLES = [each for each in CALLS + RESULTS + METHODS if ">>>" in str(each.__doc__)]


def name_of(call):
    return call.__qualname__


def described(text):
    """The names that head an entry under "Parameters"."""
    section = re.search(r"^Parameters\n-+\n(.*?)(\n\n|\Z)", text, re.DOTALL | re.MULTILINE)
    heads = re.findall(r"^([\w*][\w*, ]*?)(?: : .*)?\n +\S", section[1] if section else "", re.MULTILINE)
    return {name.strip("* ") for head in heads for name in head.split(",")}


@pytest.mark.parametrize("call", CALLS + METHODS, ids=name_of)
def test_each_argument_is_described(call):
    assert call.__doc__
    arguments = set(inspect.signature(call).parameters) - {"self"}
    if call is cf.NegBin:  # the others are filled in by fitting
        arguments &= {"theta"}
    assert described(inspect.getdoc(call)) == arguments


@pytest.mark.parametrize("call", CALLS + methods(cf.Fit), ids=name_of)
def test_each_call_has_an_example(call):
    assert doctest.DocTestParser().get_examples(call.__doc__)


@pytest.mark.filterwarnings("ignore::countfit.CountfitWarning")
@pytest.mark.parametrize("call", WITH_EXAMPLES, ids=name_of)
def test_examples_are_true(call, tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(call), {"cf": cf}, name_of(call), None, 0)
    result = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
    pyplot.close("all")
    assert not result.failed
