"""The scikit-learn estimator."""

import numpy as np
import polars as pl
import pytest
from cases import load_cases
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import countfit as cf
from countfit.sklearn import CountRegressor

R = {case["id"]: case["expect"] for case in load_cases("reference/cases.json")}
SHIPS, BIO = cf.datasets.load("ships"), cf.datasets.load("biochemists")
FOLDS = KFold(3, shuffle=True, random_state=0)


@parametrize_with_checks([CountRegressor()])
def test_the_estimator_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("formula", [None, "~ .", "ship + year + period", "incidents ~ ship + year + period"])
@pytest.mark.parametrize("kind", [lambda frame: frame, pl.from_pandas], ids=["pandas", "polars"])
def test_frames_and_exposure_give_r_numbers(formula, kind):
    X, y, expect = kind(SHIPS[["ship", "year", "period", "service"]]), SHIPS["incidents"], R["ships_offset"]
    model = CountRegressor(formula, family="poisson", exposure="service").fit(X, y)
    assert [model.intercept_, *model.coef_] == pytest.approx(list(expect["coef"].values()))
    assert model.score(X, y) == pytest.approx(1 - expect["deviance"] / expect["null_deviance"])
    assert model.predict(X).sum() == pytest.approx(y.sum())


def test_arrays_and_weights_in_a_pipeline():
    X, y, weights = BIO[["kid5", "phd", "ment"]].to_numpy(), BIO["art"], 1 + np.arange(len(BIO)) % 3
    peer = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(X, y, weights)
    ours = make_pipeline(StandardScaler(), CountRegressor(family="poisson"))
    ours.fit(X, y, countregressor__sample_weight=weights)
    assert ours.predict(X) == pytest.approx(peer.predict(X))
    assert ours.score(X, y, sample_weight=weights) == pytest.approx(peer.score(X, y, weights))


def test_coef_has_a_place_for_each_column():
    x = np.arange(4.0)
    model = CountRegressor(family="poisson").fit(np.column_stack([x, 2 * x, x**2, x**3, x**4]), 2**x)
    assert list(model.coef_) == pytest.approx([np.log(2), 0, 0, 0, 0], abs=1e-7)


def test_cross_validation_carries_the_exposure():
    data = cf.datasets.load("fishing")
    model = CountRegressor("totabund ~ depth_km + period", family="negbin", exposure="sweptarea")
    scores = cross_val_score(model, data, data["totabund"], cv=FOLDS, scoring="neg_mean_absolute_error")
    train, test = (data.iloc[rows] for rows in next(FOLDS.split(data)))
    direct = cf.fit(model.formula, train, family="negbin", exposure="sweptarea").predict(test)
    assert scores[0] == pytest.approx(-(direct - test["totabund"]).abs().mean())


def test_grid_search():
    grid = {"formula": ["~ 1", "~ fem + log(ment + 1)"], "hurdle": [None, "~ ment"]}
    search = GridSearchCV(CountRegressor(family="poisson"), grid, cv=FOLDS).fit(BIO, BIO["art"])
    assert search.best_params_["formula"] == "~ fem + log(ment + 1)"


def test_gaussian_scores_r_squared():
    model = CountRegressor("~ ment", family="gaussian").fit(BIO, BIO["art"])
    assert model.score(BIO, BIO["art"]) == pytest.approx(r2_score(BIO["art"], model.predict(BIO)))


def test_refusals():
    with pytest.raises(cf.CountfitError, match="must be a name"):
        CountRegressor("log(art) ~ ment").fit(BIO, BIO["art"])
    model = CountRegressor("~ ship", exposure="service").fit(SHIPS, SHIPS["incidents"])
    with pytest.raises(cf.CountfitError, match="exposure 'service'"):
        model.predict(SHIPS[["ship"]])
    with pytest.raises(cf.CountfitError, match="missing predictor"):
        model.score(SHIPS.assign(ship=SHIPS["ship"].shift()), SHIPS["incidents"])
