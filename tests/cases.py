"""Load the stored cases and fit them."""

import json
from pathlib import Path

import pandas as pd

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
