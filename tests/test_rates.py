"""Rates, exposure and offsets, in every part of a model."""

import numpy as np
import pandas as pd
import pytest
from cases import DATA, load_cases
from samples import KINDS, counts, fit_kind

import countfit as cf

R, CROSSED = load_cases("reference/errors.json"), pd.read_csv(DATA / "reference/crossed.csv")
SPELT = counts(200).assign(
    log_t=lambda d: np.log(d["t"]), days=lambda d: 365 * d["t"], rest=lambda d: d["t"] / d["w"]
)


def test_the_doctors_rates_are_standardised_to_the_cohort():
    m = cf.fit("y ~ age + smoke", R["doctors"]["data"], exposure="n", family="poisson")
    expected = [1000 * rate for rate in R["doctors"]["standardised"]]
    assert list(m.adjusted_means("smoke", per=1000)["estimate"]) == pytest.approx(expected)
    assert m.marginal_effects("smoke", per=1000)["estimate"].iloc[0] == pytest.approx(np.diff(expected)[0])


@pytest.mark.parametrize("kind", KINDS)
def test_a_rate_takes_out_an_offset_however_it_is_spelt(kind, tmp_path):
    def rates(offset, **options):
        m, new = fit_kind(kind, "y ~ f + z" + offset, SPELT, **options), SPELT[["f", "x", "z", "site"]][:3]
        tables = [
            cf.load(m.save(tmp_path / "m.json")).predictions(new, "rate"),
            m.adjusted_means("f", "rate"),
            m.adjusted_means("f", "rate", population=SPELT[:30]),
            m.marginal_effects("z", scale="rate"),
            m.rate_table(),
        ]
        return np.concatenate([table[["estimate", "upper"]] for table in tables])

    expected = rates("", exposure="t")
    assert rates(" + offset(log_t)") == pytest.approx(expected, rel=1e-4)
    assert rates(" + offset(log(days / 365))") == pytest.approx(expected, rel=1e-4)
    assert rates(" + offset(log(w))", exposure="rest") == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("kind", ["poisson", "absorbed", "mixed", "smooth", "inflated"])
def test_an_averaged_rate_is_total_events_over_total_exposure(kind):
    m = fit_kind(kind, "y ~ f + z", SPELT, exposure="t")
    totals = [m.predict(SPELT.assign(f=level), groups="average").sum() for level in "abc"]
    assert list(m.adjusted_means("f", "rate")["estimate"] * SPELT["t"].sum()) == pytest.approx(totals)


@pytest.mark.parametrize(
    ("name", "offset", "options"),
    [
        ("exposed", "", {"exposure": "t", "hurdle": "~ x"}),
        ("count_only", " + offset(log(t))", {"hurdle": "~ x"}),
        ("own_use", "", {"exposure": "t", "hurdle": "~ x + log(t)"}),
        ("inflated", "", {"exposure": "t", "inflation": "~ 1 + offset(-log(t))"}),
    ],
)
def test_exposure_and_offsets_in_zero_parts_equal_pscl(name, offset, options):
    m, expect = cf.fit("y ~ x" + offset, CROSSED, family="poisson", **options), R["zero_parts"][name]
    assert list(m.coef) == pytest.approx(expect["coef"], abs=1e-5)
    assert m.loglik == pytest.approx(expect["loglik"], abs=1e-6)
    assert list(m.probabilities(counts=[0])[0][:3]) == pytest.approx(expect["zero"], rel=1e-4)
    if "hurdle" in options:
        assert list(m.predict(scale="zero")[:3]) == pytest.approx(expect["zero"], rel=1e-4)
        assert ("odds ratio" in str(m)) == (name != "exposed")


@pytest.mark.parametrize(
    ("tail", "hurdle"), [("", "~ z"), (" + (1 | site)", "~ 1 + (1 | site)"), (" + s(x)", "~ s(z)")]
)
def test_a_hurdle_fits_the_same_in_any_unit_of_time(tail, hurdle):
    years, days = (cf.fit("y ~ f" + tail, SPELT, exposure=unit, hurdle=hurdle) for unit in ("t", "days"))
    pd.testing.assert_frame_equal(years.predictions(), days.predictions(), rtol=1e-3)
    pd.testing.assert_frame_equal(
        years.adjusted_means("f", per=1), days.adjusted_means("f", per=365), rtol=1e-3, check_names=False
    )
    for groups in ("conditional", "average"):
        zeros = years.probabilities(counts=[0], groups=groups)[0]
        assert list(years.predict(scale="zero", groups=groups)) == pytest.approx(list(zeros))


@pytest.mark.parametrize("kind", ["poisson", "absorbed", "mixed", "smooth", "dask"])
def test_an_offset_that_lacks_its_log_is_pointed_out_and_a_logged_one_is_not(kind):
    data = SPELT.assign(years=8 * SPELT["t"], ln_days=np.log(SPELT["days"]))
    m = fit_kind(kind, "y ~ f + offset(years)", data)
    (note,) = (note for note in m.notes if "lack its log" in note)
    assert "offset(log(years))" in m.update(note).formula
    assert not any("offset" in note for note in fit_kind(kind, "y ~ f + offset(ln_days)", data).notes)


@pytest.mark.parametrize(
    ("formula", "options"), [("y ~ offset(days)", {}), ("y ~ 1", {"hurdle": "~ offset(days)"})]
)
def test_an_offset_of_hundreds_is_refused_in_any_part(formula, options):
    with pytest.raises(cf.CountfitError, match=r"offset\(log\(days\)\)"):
        cf.fit(formula, SPELT, **options)
