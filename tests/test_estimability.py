"""What the data do not determine is never a number, and no events so far is not certainty."""

import numpy as np
import pandas as pd
import pytest
from samples import KINDS, counts, fit_kind

import countfit as cf

every_kind = pytest.mark.parametrize("kind", KINDS)
DATA = counts(240).assign(g=np.tile(["u", "v"], 120))
GAPPED = DATA[(DATA["f"] != "c") | (DATA["g"] != "v")]
QUIET = DATA.assign(y=DATA["y"] * (DATA["f"] != "c"))


def blanks(table):
    return list(table.index[table["estimate"].isna()])


@every_kind
def test_an_empty_cell_is_blank_everywhere_and_its_neighbours_are_not(kind, tmp_path):
    m, new = fit_kind(kind, "y ~ f * g", GAPPED), GAPPED[:2].assign(f="c", g=["u", "v"])
    for each in (m, cf.load(m.save(tmp_path / "m.json"))):
        for table in (each.predictions(new), each.probabilities(new, [0]), each.simulate(new=new)):
            assert table.iloc[0].notna().all()
            assert table.iloc[1].isna().all()
        assert "do not determine" in each.predict(new).attrs["notes"][0]
        assert blanks(each.hypothesis("f[T.c]:g[T.v] = 0", "f[T.c] = 0")) == ["f[T.c]:g[T.v] = 0", "joint"]
    assert blanks(m.adjusted_means("f")) == ["c"]
    assert blanks(m.pairwise("g", by="f")) == [("c", "v / u")]
    assert blanks(m.marginal_effects("g")) == ["g[T.v]"]
    assert not blanks(m.marginal_effects("g", at={"f": "a"}))
    assert not blanks(m.adjusted_means("g", population=GAPPED[GAPPED["f"] != "c"]))
    assert len(blanks(m.rate_table())) == 3  # c, v and their cell


@pytest.mark.parametrize("formula", ["y ~ f * g", "cbind(y, 70 - y) ~ f * g", "y ~ f * g | site"])
def test_no_result_depends_on_the_order_of_levels(formula):
    turned = GAPPED.assign(
        f=pd.Categorical(GAPPED["f"], list("cba")), g=pd.Categorical(GAPPED["g"], list("vu"))
    )
    one, other = (cf.fit(formula, data).adjusted_means("g", by="f") for data in (GAPPED, turned))
    pd.testing.assert_frame_equal(one, other.loc[one.index], rtol=1e-4, check_index_type=False)


@every_kind
def test_of_predictors_that_repeat_each_other_only_their_sum_is_known(kind):
    m, alone = (
        fit_kind(kind, f"y ~ {terms}", DATA.assign(twice=2 * DATA["z"] + 1)) for terms in ("z + twice", "z")
    )
    assert blanks(m.marginal_effects(["z", "twice"])) == ["z", "twice"]
    found = m.hypothesis("z", "z + 2 * twice")["estimate"]
    assert list(found[:2]) == pytest.approx([np.nan, alone.coef["z"]], nan_ok=True, rel=1e-4)
    together = m.contrast({"z": 1, "twice": 3}, {"z": 0, "twice": 1}).loc["ratio", "estimate"]
    assert together == pytest.approx(np.exp(alone.coef["z"]), rel=1e-4)
    assert "in z" not in m.explain()


@pytest.mark.parametrize(
    ("formula", "data"), [("y ~ x + s(w) | site", DATA), ("y ~ f + s(x, by = f)", QUIET)]
)
def test_a_curve_that_the_data_say_nothing_about_has_no_test(formula, data):
    table = cf.fit(formula, data.assign(w=np.sin(data["site"]))).smooths()
    assert list(table["p"].isna()) == [False] * (len(table) - 1) + [True]
    assert "cannot determine" in table.attrs["notes"][0]


@every_kind
def test_a_level_with_no_events_has_a_finite_limit_in_every_table(kind, tmp_path):
    m, new = fit_kind(kind, "y ~ f", QUIET), QUIET[:1].assign(f="c")
    loaded = cf.load(m.save(tmp_path / "m.json"))
    rows = [m.predictions(new).iloc[0], loaded.predictions(new).iloc[0], m.adjusted_means("f").loc["c"]]
    ratios = [m.rate_ratios().loc["f[T.c]"], m.pairwise("f").loc["c / a"], m.rate_table().loc["f", "c"]]
    for row in rows + ratios:
        assert row["estimate"] == row["lower"] == 0
        assert 0 < row["upper"] < 0.5
    # A profile's limit and one from averages differ in how they allow for the other level's error.
    assert [row["upper"] for row in ratios] == pytest.approx([ratios[0]["upper"]] * 3, rel=0.1)
    assert rows[0]["count_upper"] >= 1


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_a_level_in_which_every_trial_succeeds_has_clopper_and_pearsons_limit(link):
    data = {"f": list("aabb"), "k": [3, 5, 6, 4], "n": [9, 9, 6, 4]}
    m, limit = cf.fit("cbind(k, n - k) ~ f", data, link=link), 0.025 ** (1 / 10)
    row, means = m.predictions({"f": ["b"], "n": [10]}).iloc[0], m.adjusted_means("f")
    for each in (row, means.loc["b"]):
        assert list(each[["estimate", "lower", "upper"]]) == pytest.approx([1, limit, 1])
    assert row["count_lower"] < 8
    # Newcombe's interval for a difference joins the two margins in this way.
    margin = np.hypot(1 - limit, 1.959964 * means.loc["a", "se"])
    assert m.pairwise("f", compare="difference")["lower"].iloc[0] == pytest.approx(10 / 18 - margin)
    assert m.pairwise("f")["lower"].iloc[0] < limit / means.loc["a", "estimate"]


@pytest.mark.parametrize("tail", ["", " + (1 | site)"])
def test_the_limit_of_a_separated_coefficient_ignores_unrelated_rows(tail):
    def upper(copies):
        data = pd.concat([QUIET[QUIET["f"] != "b"], *[QUIET[QUIET["f"] == "b"].assign(site=99)] * copies])
        return cf.fit("y ~ f" + tail, data, family="poisson").coefficients().loc["f[T.c]", "upper"]

    assert upper(400) == pytest.approx(upper(1), abs=2e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.simulate(10**9), "from 1 to 100,000"),
        (lambda m: m.simulate(10**5, new=pd.concat([DATA] * 20)), "which is the limit"),
        (lambda m: m.probabilities(counts=range(10**12)), "up to 100,000 whole numbers"),
        (lambda m: m.probabilities(counts=[10**400]), "up to 100,000 whole numbers"),
        (lambda m: m.probabilities(pd.concat([DATA] * 20), range(10**5)), "which is the limit"),
    ],
)
def test_absurd_sizes_are_refused(call, message):
    with pytest.raises(cf.CountfitError, match=message):
        call(cf.fit("y ~ x", DATA, family="poisson"))


@pytest.mark.parametrize("seed", range(4))
def test_an_eventless_level_beside_two_absorbed_factors_is_as_with_dummies(seed):
    rng, rows = np.random.default_rng(seed), np.arange(240)
    data = pd.DataFrame({"x": rng.normal(size=240), "a": rows % 20, "b": rng.integers(0, 8, 240)})
    data["f"] = rng.choice(list("pqr"), 240, p=[0.5, 0.45, 0.05])
    data["y"] = rng.poisson(3, 240) * (data["f"] != "r")
    absorbed, dummies = (
        cf.fit(f"y ~ x + f {rest}", data, family="poisson", se="model").coefficients().loc["f[T.r]"]
        for rest in ("| a + b", "+ factor(a) + factor(b)")
    )
    assert absorbed["estimate"] == -np.inf
    assert absorbed["upper"] == pytest.approx(dummies["upper"], abs=2e-3)


def test_a_risk_of_one_under_the_log_link_is_not_certain():
    data = {"f": list("aabb"), "k": [3, 5, 6, 4], "n": [9, 9, 6, 4]}
    m = cf.fit("cbind(k, n - k) ~ f", data, family="binomial", link="log")
    for row in (m.predictions({"f": ["b"], "n": [10]}).iloc[0], m.adjusted_means("f").loc["b"]):
        assert list(row[["estimate", "lower", "upper"]]) == pytest.approx([1, 0.025 ** (1 / 10), 1])
    assert any("on the boundary" in note for note in m.notes)


def test_a_mean_of_zero_under_the_identity_link_has_its_exact_limit():
    m = cf.fit("y ~ f", {"f": list("aaabbbb"), "y": [3, 5, 2, 0, 0, 0, 0]}, family="poisson", link="identity")
    assert m.predictions({"f": ["b"]})["upper"].item() == pytest.approx(-np.log(0.025) / 4)


def test_a_level_that_no_rows_link_to_the_reference_has_no_ratio():
    data = {"f": list("ababcdcd"), "site": list("ppppqqqq"), "y": [2, 5, 4, 7, 3, 9, 1, 8]}
    for formula in ("y ~ f | site", "y ~ site + f"):
        m = cf.fit(formula, data, family="poisson", se="model")
        ratios = m.rate_ratios()
        assert ratios.loc["f[T.b]", "estimate"] == pytest.approx(2)
        assert ratios.loc["f[T.c]", ["estimate", "lower", "upper", "p"]].isna().all()
        assert m.coef["f[T.c]"] == pytest.approx(np.log(4 / 17))  # from d, as in R
        assert any("no ratio is given for f[T.c]" in note for note in m.notes)
