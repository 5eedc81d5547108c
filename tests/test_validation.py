"""New levels, scores on new rows, cross-validation and rating tables."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import countfit as cf
from countfit.sklearn import CountRegressor

R = json.loads((Path(__file__).parent / "data/reference/validation.json").read_text())
SHIPS = cf.datasets.load("ships").query("service > 0").reset_index(drop=True)
SALAMANDERS = cf.datasets.load("salamanders").assign(n=lambda d: d["count"] + 3)
POISSON = {"exposure": "service", "family": "poisson"}

pytestmark = pytest.mark.filterwarnings("ignore::countfit.CountfitWarning")


def reloaded(m, folder):
    return cf.load(m.save(folder / "m.json"))


def assert_scores(found, expected):
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("formula", ["incidents ~ ship", "incidents ~ 1 | ship", "incidents ~ factor(ship)"])
def test_a_new_level_gets_the_overall_rate(formula, tmp_path):
    m, new = cf.fit(formula, SHIPS, **POISSON), {"ship": ["Z", "A", None], "service": [10, 1, 1]}
    totals = SHIPS.groupby("ship")[["incidents", "service"]].sum()
    rates, shares = totals["incidents"] / totals["service"], totals["service"] / totals["service"].sum()
    for each in (m, reloaded(m, tmp_path)):
        with pytest.warns(cf.CountfitWarning, match="1 row has a level.*'Z'"):
            found = each.predict(new, unseen="average")
        assert list(found) == pytest.approx([10 * shares @ rates, rates["A"], np.nan], nan_ok=True)
        assert found.attrs["unseen"] == 1
        assert each.probabilities(new, 0, unseen="average").iloc[0, 0] == pytest.approx(
            shares @ np.exp(-10 * rates)
        )
        assert list(each.predictions(new, unseen="missing").isna().all(axis=1)) == [True, False, True]
        with pytest.raises(cf.CountfitError, match=r"'Z'.*row 1.*unseen='average'"):
            each.predict(new)
    row = m.predictions(new, unseen="average").iloc[0]
    assert row["se"] > 10 * np.sqrt(shares @ (rates - shares @ rates) ** 2)
    assert row["lower"] < 10 * rates["B"] and row["upper"] > 10 * rates["E"]


def test_many_absorbed_levels_keep_their_mean_with_those_that_had_no_events():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"firm": np.arange(3000) // 4})
    d["y"] = rng.poisson(np.exp(rng.normal(-1, 1, 750))[d["firm"]])
    m = cf.fit("y ~ 1 | firm", d, family="poisson")
    assert m.nobs < 2500
    assert m.predict({"firm": [-1]}, unseen="average")[0] == pytest.approx(d["y"].mean())


@pytest.mark.parametrize("term", ["interaction(spp, mined)", "spp * mined", "spp + cut(DOP, 3)"])
def test_new_levels_inside_other_terms(term):
    m = cf.fit(f"count ~ {term}", SALAMANDERS, family="poisson")
    new = SALAMANDERS[:3].assign(spp=["GP", "new", "new"], DOP=[0, 0, 99])
    assert list(m.predict(new, unseen="missing").isna()) == [False, True, True]
    found = m.predict(new, unseen="average")
    assert found[0] == pytest.approx(m.predict(new[:1])[0]) and found.notna().all()


def test_new_groups_of_a_random_term():
    m = cf.fit("count ~ 1 + (1 | site)", SALAMANDERS, family="poisson")
    new = {"site": ["R-1", "new", None]}
    average = np.exp(m.coef["Intercept"] + m.group_sd**2 / 2)
    for policy in (None, "average"):
        assert list(m.predict(new, unseen=policy)[1:]) == pytest.approx([average] * 2)
    assert list(m.predict(new, unseen="missing").isna()) == [False, True, False]
    with pytest.raises(cf.CountfitError, match="'new'"):
        m.predict(new, unseen="error")


def test_scores_are_those_of_r(tmp_path):
    d = cf.datasets.load("fishing")
    m = cf.fit("totabund ~ depth_km + period", d[::2], exposure="sweptarea", family="negbin")
    found = reloaded(m, tmp_path).validate(new := d[1::2])
    assert_scores(found.scores, R["negbin"])
    limits = m.predictions(new)
    assert (
        found.scores["coverage"]
        == new["totabund"].between(limits["count_lower"], limits["count_upper"]).mean()
    )
    assert [ax.get_title("left") for ax in found.plot().axes] == ["Lift", "Calibration"]
    d = cf.datasets.load("biochemists")
    m = cf.fit("art ~ fem + ment", d[::2], family="poisson", hurdle="~ ment")
    assert_scores(m.validate(d[1::2]).scores, R["hurdle"])


def test_counts_out_of_a_total():
    m = cf.fit("cbind(count, n - count) ~ mined", SALAMANDERS, family="binomial")
    scores = m.validate(SALAMANDERS).scores
    chances = stats.binom.logpmf(SALAMANDERS["count"], SALAMANDERS["n"], m.predict())
    assert list(scores[:3]) == pytest.approx([chances.mean(), m.deviance / m.nobs, 1])
    totals = SALAMANDERS.groupby("mined")[["count", "n"]].sum()
    risks, table = totals["count"] / totals["n"], m.rate_table()
    assert list(table["estimate"]) == pytest.approx([risks["no"], 1, risks["yes"] / risks["no"]])
    assert list(table.loc["mined", "exposure"]) == list(totals["n"])


def test_actual_over_expected_by_any_column():
    m = cf.fit("incidents ~ ship + year", SHIPS, **POISSON)
    found = m.validate(SHIPS.assign(kind=[None, *"a" * 33]))
    assert list(found.table("period").loc["p60", ["lower", "upper"]]) == pytest.approx(R["exact"])
    assert list(found.table("ship")["actual_over_expected"]) == pytest.approx([1] * 5)
    assert found.table("kind")["rows"].to_dict() == {"a": 33, "(missing)": 1}
    for by in (None, "service"):
        assert len(found.table(by)) <= 10 and found.table(by)["observed"].sum() == 356


def test_rows_that_cannot_be_scored_are_accounted_for():
    m = cf.fit("y ~ g", {"y": [0, 0, 2, 4], "g": list("aabb")}, family="poisson")
    found = m.validate({"y": [1, 3, None, 2], "g": list("abbc")}, unseen="missing")
    assert found.nobs == 2 and found.scores["log_score"] == -np.inf
    for words in ("1 row with missing values", "1 row has a level", f"{stats.poisson.logpmf(3, 3):.4g}"):
        assert words in " ".join(found.notes)
    for new, words in [
        ({"y": [1.5], "g": ["b"]}, "whole number"),
        ({"g": ["b"]}, "no column 'y'"),
        ({"y": [np.nan], "g": ["b"]}, "No rows"),
    ]:
        with pytest.raises(cf.CountfitError, match=words):
            m.validate(new)


def test_frequencies_count_as_repeated_rows():
    d = cf.datasets.load("biochemists")[["art", "fem"]]
    table = d.value_counts().reset_index()
    m = cf.fit("art ~ fem", table, family="negbin", frequency="count")
    assert list(m.validate(table).scores) == pytest.approx(list(m.validate(d).scores))
    found = cf.cross_validate(m).iloc[0]
    assert found["nobs"] == len(d) and -0.01 < found["log_score"] - m.loglik / len(d) < 0


@pytest.mark.parametrize("data", [SHIPS, SHIPS.to_dict("list"), dd.from_pandas(SHIPS, npartitions=2)])
def test_cross_validation_by_group_is_that_of_r(data):
    m = cf.fit("incidents ~ ship + period", data, **POISSON)
    assert_scores(cf.cross_validate(m, by="ship").iloc[0], R["by_ship"])


def test_folds_of_rows_and_of_time():
    y = np.array([3, 1, 4, 1, 5, 9, 2, 6])
    m = cf.fit("y ~ 1", {"y": y, "t": [1, 1, 2, 2, 3, 3, 4, 4]}, family="poisson")
    others = (y.sum() - y) / 7
    assert cf.cross_validate(m, folds=8)["log_score"].item() == pytest.approx(
        stats.poisson.logpmf(y, others).mean()
    )
    earlier = np.repeat([y[:k].mean() for k in (2, 4, 6)], 2)
    assert cf.cross_validate(m, time="t")["log_score"].item() == pytest.approx(
        stats.poisson.logpmf(y[2:], earlier).mean()
    )


def test_models_are_compared_on_the_same_rows(tmp_path):
    d = SALAMANDERS.assign(cover=SALAMANDERS["cover"].mask(SALAMANDERS.index < 44))
    fits = [cf.fit(f"count ~ {terms}", d, family="negbin") for terms in ("1", "mined + cover")]
    found = cf.cross_validate(*fits, folds=3)
    assert list(found["nobs"]) == [600, 600] and "44 rows" in " ".join(found.attrs["notes"])
    assert list(found["gap"]) == pytest.approx(list(found["log_score"].max() - found["log_score"]))
    assert found["gap"].iloc[0] > 2 * found["gap_se"].iloc[0] > 0
    with pytest.raises(cf.CountfitError, match="different data"):
        cf.cross_validate(fits[0], cf.fit("count ~ 1", d[::-1]))
    with pytest.raises(cf.CountfitError, match="needs the data"):
        cf.cross_validate(reloaded(fits[0], tmp_path))


def test_scikit_learn_goes_on_past_a_new_level():
    X, y = SHIPS[["ship", "period", "service"]], SHIPS["incidents"]
    with pytest.warns(cf.CountfitWarning, match="7 rows"):
        found = cross_val_predict(
            CountRegressor(unseen="average", **POISSON), X, y, groups=X["ship"], cv=LeaveOneGroupOut()
        )
    assert y.sum() / found.sum() == pytest.approx(R["by_ship"]["actual_over_expected"])
    X = SALAMANDERS[["cover", "site", "spp"]]
    model = CountRegressor(cluster=["site", "spp"]).fit(X, SALAMANDERS["count"])
    assert list(model.result_.se) == list(cf.fit("count ~ cover", SALAMANDERS, cluster=["site", "spp"]).se)


@pytest.mark.parametrize("data", [SHIPS, dd.from_pandas(SHIPS, npartitions=2)])
def test_rate_table_is_that_of_r(data):
    table = cf.fit("incidents ~ ship + year", data, **POISSON).rate_table("exposure")
    assert table.attrs["base"] == {"ship": "B", "year": "y60"} and not table.attrs["notes"]
    for (factor, level), row in table.iterrows():
        expected = R["rates"].get(factor + level if level else "(Intercept)", [1, 1, 1])
        assert list(row[["estimate", "lower", "upper"]]) == pytest.approx(expected, rel=1e-6)
    assert list(table.loc["ship", "exposure"]) == list(SHIPS.groupby("ship")["service"].sum())
    assert list(table["expected"]) == pytest.approx(list(table["observed"]))


def test_a_tariff_gives_the_predictions():
    d = SALAMANDERS.assign(warm=1 * (SALAMANDERS["Wtemp"] > 0))
    m = cf.fit("count ~ mined * spp + warm", d, family="negbin")
    table = m.rate_table({"spp": "GP", "warm": 1})
    rates = table["estimate"]
    tariff = (
        rates.iloc[0]
        * rates["mined:spp"][d["mined"] + ":" + d["spp"]].to_numpy()
        * rates["warm"][d["warm"].astype(str)].to_numpy()
    )
    assert tariff == pytest.approx(m.predict().to_numpy()) and rates["spp", "GP"] == 1
    assert f"{d['count'].sum() / m.predict().sum():.5f}" in table.attrs["notes"][0]
    with pytest.raises(cf.CountfitError, match="no level 'XX'"):
        m.rate_table({"spp": "XX"})
