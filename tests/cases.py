"""Load the stored cases and fit them."""

import json
from pathlib import Path

import pandas as pd
import pytest

import countfit as cf

DATA = Path(__file__).parent / "data"
OPTIONS = ("family", "link", "weights", "exposure", "inflation", "hurdle", "dispersion", "truncated")


def load_cases(name):
    return json.loads((DATA / name).read_text())


def reference_data(case):
    path = DATA / "reference" / case["data"]
    return pd.read_csv(path) if path.exists() else cf.datasets.load(path.stem)


def fit_case(case, data, **more):
    formula = case["formula"] + (" | " + " + ".join(case["absorb"]) if "absorb" in case else "")
    return cf.fit(formula, data, **{name: case[name] for name in OPTIONS if name in case} | more)


def latent_cases(kind):
    cases = [case for case in load_cases("reference/latent.json") if case["kind"] == kind]
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["id"])


def assert_near_r(m, expect, errors=0.01):
    """Coefficients to a share of their standard errors, and those errors to the same share."""
    coef, se = (pd.Series(expect[key]) for key in ("coef", "se"))
    assert ((m.coef[coef.index] - coef).abs() / se).max() < errors
    assert m.se[se.index].to_numpy() == pytest.approx(se.to_numpy(), rel=errors)
