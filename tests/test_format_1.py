"""Models saved in format 1 give the numbers that they gave when they were written."""

import json

import numpy as np
import pandas as pd
import pytest
from cases import DATA

import countfit as cf

SAVED = DATA / "saved"
PINNED = [json.loads(line) for line in (SAVED / "numbers.jsonl").read_text().splitlines()]
RESULTS = {
    "coef": lambda m, new: m.coef,
    "se": lambda m, new: m.se,
    "intervals": lambda m, new: m.coefficients()[["lower", "upper"]],
    "predictions": lambda m, new: m.predictions(new),
    "link": lambda m, new: m.predictions(new, "link"),
    "probabilities": lambda m, new: m.probabilities(new, range(4)),
    "average": lambda m, new: m.predictions(new, groups="average"),
    "intercepts": lambda m, new: m.random_intercepts(),
    "variation": lambda m, new: m.group_variation(),
    "absorbed": lambda m, new: pd.concat(m.absorbed_effects()),
}


def test_every_file_is_pinned():
    assert {each["name"] for each in PINNED} == {path.stem for path in SAVED.glob("*.json")}


@pytest.mark.parametrize("pinned", PINNED, ids=lambda each: each["name"])
def test_the_numbers_are_unchanged(pinned):
    path = SAVED / f"{pinned['name']}.json"
    assert json.loads(path.read_text())["version"] == 1
    m, new = cf.load(path), pd.DataFrame(pinned["new"])
    for name in RESULTS.keys() & pinned.keys():
        found, expected = np.asarray(RESULTS[name](m, new)), np.array(pinned[name])
        if name == "link":  # an infinite predictor's limits were then the stand-in for infinity
            found, expected = (each[np.isfinite(expected[:, 0])] for each in (found, expected))
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-12, err_msg=name)
    for name, value in pinned["figures"].items():
        assert getattr(m, name) == pytest.approx(value, rel=1e-12, nan_ok=True), name
    assert m.title in str(m) and "Estimate" in m.summary() and m.explain() is not None
