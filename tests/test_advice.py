"""Every next step can be applied, runs, and changes the model or its errors."""

import re

import numpy as np
import pandas as pd
import pytest
from samples import MODELS, counts

import countfit as cf
from countfit.design.update import updated_formula
from countfit.inference.errors.estimators import errors_of

MORE_MODELS = {
    "default": ("y ~ x", {}),
    "no terms": ("y ~ 1", {"family": "poisson"}),
    "weights": ("y ~ x + z", {"weights": "w"}),
    "frequency": ("y ~ x + f", {"family": "poisson", "frequency": "copies"}),
    "offset": ("y ~ x + offset(2 * log(t))", {"family": "poisson"}),
    "zero or one": ("I(1 * (y > 1)) ~ x", {"family": "poisson"}),
    "fractions": ("I(y / 3) ~ x", {}),
    "total": ("cbind(y, n - y) ~ x", {"family": "binomial"}),
    "total, default": ("cbind(y, n - y) ~ x + z", {}),
    "total, quasi": ("cbind(y, n - y) ~ x", {"family": "quasibinomial"}),
    "total, mixed": ("cbind(y, n - y) ~ x + (1 | site)", {"family": "binomial"}),
    "absorbed poisson": ("y ~ x | site", {"family": "poisson", "se": "model"}),
    "mixed poisson": ("y ~ x + (1 | site)", {"family": "poisson"}),
    "inflated poisson": ("y ~ x", {"family": "poisson", "inflation": "~ 1"}),
    "hurdle poisson": ("y ~ x", {"family": "poisson", "hurdle": "~ 1"}),
    "smooth": ("y ~ s(x, k = 3) + z", {"family": "poisson"}),
    "smooth by": ("y ~ f + s(x, by = f, k = 3)", {}),
    "surface": ("y ~ te(x, z, k = 3)", {"family": "quasipoisson"}),
    "smooth, absorbed": ("y ~ s(x, k = 3) | site", {}),
    "smooth, inflated": ("y ~ s(x, k = 3)", {"family": "poisson", "inflation": "~ s(z)"}),
    "two clusterings": ("y ~ x", {"cluster": ["site", "f"]}),
    "time": ("y ~ x", {"family": "poisson", "time": "day"}),
    "odd names": ("y ~ `wind speed` + x", {"family": "poisson"}),
}


def flawed(seed=0, rows=240):
    """Besides all that `counts` has, a curve in x and a slow wave in time."""
    data, rng = counts(rows, seed), np.random.default_rng(seed)
    y = rng.poisson(data["y"] * np.exp(np.cos(3 * data["x"]) + 0.6 * np.sin(np.arange(rows) / 6)))
    more = {"day": np.arange(rows), "copies": np.arange(rows) % 3, "wind speed": data["z"] ** 2}
    return data.assign(y=y, n=y + rng.integers(1, 20, rows), **more)


def results(m):
    """Errors are the widest of several kinds, so another kind among them may leave them as they were."""
    return [m.family.name, m.predict().round(7).tolist(), errors_of(m.analysis).method]


@pytest.mark.parametrize("name", MODELS | MORE_MODELS)
def test_every_next_step_runs_and_gives_another_fit(name):
    formula, options = (MODELS | MORE_MODELS)[name]
    m = cf.fit(formula, flawed().drop(columns=[] if "cbind" in formula else ["n"]), **options)
    checks, before = m.check(), repr(results(m))
    assert not re.search(r"\bnan\b", str(checks))
    steps = [checks.next_step, *(each.next_step for each in checks.values()), *m.notes]
    steps = {repr(step.changes): step for step in steps if getattr(step, "changes", None)}
    assert checks.passed or steps
    for step in steps.values():
        assert repr(results(m.update(step))) != before, step


@pytest.mark.parametrize(
    ("formula", "data", "options", "end"),
    [
        ("ticks ~ factor(year) + height", "grouse_ticks", {}, r"\(1 \| brood\)"),
        ("drivers ~ law", "seatbelts", {}, r"factor\(month\)"),
        ("art ~ fem + kid5 + ment", "biochemists", {"family": "poisson"}, r"s\(ment\)"),
    ],
)
def test_following_the_advice_comes_to_an_end(formula, data, options, end):
    m = cf.fit(formula, cf.datasets.load(data), **options)
    for _ in range(6):
        if (checks := m.check()).passed:
            break
        m = m.update(checks.next_step)
    assert checks.passed and re.search(end, m.formula)


def test_a_missing_grouping_comes_before_an_interaction_that_it_feigns():
    m = cf.fit("ticks ~ factor(year) + height", cf.datasets.load("grouse_ticks"))
    assert m.check()["interaction"].fired and "(1 | brood)" in m.check().next_step


def test_gross_overdispersion_comes_before_an_interaction_that_would_leave_it():
    checks = cf.fit("Days ~ Eth + Sex + Age + Lrn", cf.datasets.load("quine"), family="poisson").check()
    assert checks["interaction"].fired and checks.next_step.changes == {"family": "negbin"}


@pytest.mark.parametrize("family", ["auto", "poisson"])
def test_the_british_doctors_need_an_interaction_and_no_other_family(family):
    doctors = pd.DataFrame(  # Doll and Hill (1966)
        {
            "age": [40, 50, 60, 70, 80] * 2,
            "smoker": [0] * 5 + [1] * 5,
            "years": [18790, 10673, 5710, 2585, 1462, 52407, 43248, 28612, 12663, 5317],
            "deaths": [2, 12, 28, 28, 31, 32, 104, 206, 186, 102],
        }
    )
    m = cf.fit("deaths ~ factor(age) + smoker", doctors, exposure="years", family=family)
    assert m.check().next_step.changes == {"formula": ". ~ . + age:smoker"}
    assert m.update(m.check().next_step).check().passed
    bands = m.update(data=doctors.assign(age=doctors["age"].map("about {}".format)))
    assert "every row exactly" in bands.check().next_step


def test_a_zero_or_one_response_is_not_told_to_model_its_zeros():
    checks = cf.fit("died ~ los", cf.datasets.load("medpar"), family="poisson").check()
    assert not re.search("hurdle|inflation", str(checks))


def test_a_step_with_nothing_to_refit_is_refused():
    m = cf.fit("breaks ~ wool * tension", cf.datasets.load("warpbreaks"))
    with pytest.raises(cf.CountfitError, match="nothing to refit"):
        m.update(m.check().next_step)
    with pytest.raises(cf.CountfitError, match="neither a step"):
        m.update("negbin")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("y ~ x + f", ". ~ . - x + s(x)", "y ~ f + s(x)"),
        ("y ~ x | site", ". ~ . + z", "y ~ x + z | site"),
        ("y ~ x | site", "~ z", "y ~ z"),
        ("y ~ x + f", "log(.) ~ . * z", "log(y) ~ (x + f) * z"),
        ("y ~ x + (1 | g)", ". ~ . - (1 | g) + (1 + x | g)", "y ~ x + (1 + x | g)"),
        ("y ~ a * b + s(x)", ". ~ . - s(x) + s(x, k = 20)", "y ~ a * b + s(x, k = 20)"),
        ("y ~ x", ". ~ . - x", "y ~ 1"),
    ],
)
def test_a_dot_stands_for_what_was_there(old, new, expected):
    assert updated_formula(old, new) == expected
