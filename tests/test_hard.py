"""Inputs on which count models often go wrong, with answers at 110 digits."""

import numpy as np
import pandas as pd
import pytest
from cases import DATA, fit_case, load_cases

import countfit as cf

pytestmark = pytest.mark.usefixtures("either_storage")

CASES = load_cases("hard/cases.json")


def having(outcome):
    chosen = [case for case in CASES if case["expect"]["outcome"] == outcome]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case["id"])


def run(case):
    errors = {"se": "hc0", "cluster": case["cluster"]} if "cluster" in case else {}
    m = fit_case(case, pd.read_csv(DATA / "hard" / case["data"]), **errors)
    return m, m.predict(pd.read_csv(DATA / "hard" / case["newdata"])) if "newdata" in case else None


@having("error")
def test_refusals(case):
    with pytest.raises(cf.CountfitError) as caught:
        run(case)
    assert all(word in str(caught.value) for word in case["expect"]["mentions"])


@having("fit")
def test_answers(case):
    (m, predicted), expect = run(case), case["expect"]
    tolerance, errors = expect["tol"], expect.get("se", {})
    for term, value in expect.get("coef", {}).items():
        assert m.coef[term] == pytest.approx(value, rel=tolerance, abs=tolerance * errors.get(term, 1))
    assert {term: m.se[term] for term in errors} == pytest.approx(errors, rel=tolerance, abs=0)
    assert m.coef[np.isinf(m.coef)].to_dict() == {k: float(v) for k, v in expect.get("infinite", {}).items()}
    assert list(m.coef.index[m.coef.isna()]) == expect.get("aliased", [])
    for key in {"loglik", "aic", "deviance", "null_deviance", "dispersion"} & expect.keys():
        assert getattr(m, key) == pytest.approx(expect[key], rel=tolerance, abs=tolerance)
    assert m.nobs == expect.get("nobs", m.nobs)
    if "theta" in expect:
        assert m.family.theta == pytest.approx(float(expect["theta"]), rel=tolerance)
    if "predict" in expect:
        assert list(predicted) == pytest.approx(expect["predict"], rel=tolerance)
    named = [*expect.get("infinite", {}), *expect.get("aliased", [])]
    assert all(term in " ".join(m.notes) for term in named)
    assert ("Separation" in str(m)) == ("infinite" in expect)
    table = m.coefficients().dropna(subset="estimate")
    assert ((table["lower"] <= table["estimate"]) & (table["estimate"] <= table["upper"])).all()
