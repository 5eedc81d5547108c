"""Saved models give what the original gave, old files still open, and damage is never silent."""

import json
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from cases import DATA, fit_case, load_cases, reference_data
from pandas.testing import assert_frame_equal, assert_series_equal

import countfit as cf
from countfit.storage.envelope import checksum

SAVED = DATA / "saved"
REFERENCE = {case["id"]: case for name in ("cases", "mixed") for case in load_cases(f"reference/{name}.json")}
HARD = {case["id"]: case for case in load_cases("hard/cases.json") if case["expect"]["outcome"] == "fit"}
OTHERS = {
    "auto": ("quine", "Days ~ .", {}),
    "gaussian": ("warpbreaks", "breaks ~ wool * tension", {"family": "gaussian"}),
    "theta_given": ("quine", "Days ~ relevel(Age, 'F2') + Eth", {"family": cf.NegBin(theta=2)}),
    "transforms": (
        "biochemists",
        "art ~ poly(phd, 2) + ns(ment, 3) + scale(kid5) + I(ment > 5):fem",
        {"family": "poisson", "se": "hc0"},
    ),
    "splines": ("fishing", "totabund ~ bs(depth_km, df=4) + cut(sweptarea, c(0, 5e4, 1e9))", {}),
    "text_outcome": ("quine", "Lrn ~ Eth + Days", {"family": "binomial"}),
    "frequency": ("hair_eye", "I(1 * (Sex == 'Male')) ~ Hair", {"family": "binomial", "frequency": "Freq"}),
    "random_zeros": ("salamanders", "count ~ mined + (1 | site)", {"inflation": "~ 1", "se": "hc0"}),
    "intercept_only": ("ships", "incidents ~ 1", {"exposure": "service"}),
    "slopes": ("epilepsy", "y ~ period + (1 + period | subject)", {"family": "poisson", "weights": "period"}),
    "crossed_hurdle": ("salamanders", "count ~ mined + (1 | spp)", {"hurdle": "~ 1 + (1 | site)"}),
    "weighted_groups": ("epilepsy", "y ~ treated_period + (1 | subject)", {"weights": "period"}),
    "trials": ("cattle", "cbind(cases, size - cases) ~ period", {}),
    "smooth_groups": (
        "salamanders",
        "count ~ s(DOP, by = mined) + mined + (1 | site)",
        {"family": "poisson"},
    ),
    "surface": ("salamanders", "count ~ te(DOP, Wtemp)", {"cluster": ["site", "spp"]}),
    "serial": ("seatbelts", "drivers ~ law + s(month, bs = 'cc')", {"time": "t"}),
    "absorbed_only": ("salamanders", "count ~ 1 | site^spp", {}),
}


@cache
def original(name):
    """The fit and its data."""
    if name in OTHERS:
        data_name, formula, options = OTHERS[name]
        data = cf.datasets.load(data_name)
        return cf.fit(formula, data, **options), data
    case = REFERENCE.get(name) or HARD[name]
    data = reference_data(case) if name in REFERENCE else pd.read_csv(DATA / "hard" / case["data"])
    errors = {"se": "hc0", "cluster": case["cluster"]} if "cluster" in case else {}
    return fit_case(case, data, **errors), data


def assert_same(call, first, second):
    one, other = call(first), call(second)
    if isinstance(one, pd.DataFrame):
        assert_frame_equal(one, other, check_exact=True)
        assert one.attrs == other.attrs
    elif isinstance(one, pd.Series):
        assert_series_equal(one, other, check_exact=True)
    else:
        assert repr(one) == repr(other)


NUMBERS = "nobs df_resid loglik aic bic deviance null_deviance dispersion group_sd".split()  # noqa: SIM905


@pytest.mark.parametrize("name", [*REFERENCE, *HARD, *OTHERS])
def test_a_loaded_model_gives_what_the_original_gave(name, tmp_path):
    m, data = original(name)
    loaded, new = cf.load(m.save(tmp_path / "m.json")), data.iloc[:: len(data) // 12 + 1]
    for call in [
        str,
        lambda m: m.summary(),
        lambda m: m.coefficients(),
        lambda m: m.coefficients(interval="wald"),
        lambda m: m.vcov,
        lambda m: m.explain(),
        lambda m: m.equation("latex"),
        lambda m: m.r2(),
        lambda m: (m.notes, m.dropped, str(m.family), [float(getattr(m, key)) for key in NUMBERS]),
        lambda m: m.predictions(new, level=0.9),
    ]:
        assert_same(call, m, loaded)
    design, family = m.analysis.design, m.analysis.new_counts.family
    for applies, call in [
        (True, lambda m: m.summary(dispersion=2)),
        (family.link.power is None, lambda m: m.rate_ratios(per=10)),
        (True, lambda m: m.predict(new, "rate")),
        ("zero" in design.parts, lambda m: m.predictions(new, "zero")),
        (family.is_count, lambda m: m.probabilities(new, range(3))),
        (family.has_likelihood, lambda m: m.simulate(new=new)),
        (design.random, lambda m: (m.random_intercepts().to_dict(), m.group_variation().to_dict())),
        (design.absorbed, lambda m: pd.concat(m.absorbed_effects())),
        (design.has_smooths, lambda m: m.smooths()),
    ]:
        if applies:
            assert_same(call, m, loaded)
    assert loaded.save(tmp_path / "again.json").read_text() == (tmp_path / "m.json").read_text()


@pytest.mark.parametrize(
    "name", ["ships_offset", "auto", "transforms", "biochemists_zinb", "epilepsy_absorbed", "epilepsy_random"]
)
def test_the_rest_is_the_same_or_asks_for_the_data(name, tmp_path):
    m, data = original(name)
    loaded = cf.load(m.save(tmp_path / "m.json"))
    a, b = (data.iloc[row][m.analysis.design.spec.prediction_columns].to_dict() for row in (0, -1))
    assert_same(lambda m: m.contrast(a, b), m, loaded)
    assert_same(lambda m: cf.compare(m, m), m, loaded)
    for method in (
        "predict",
        "predictions",
        "residuals",
        "influence",
        "simulate",
        "check",
        "marginal_effects",
    ):
        with pytest.raises(cf.CountfitError, match=r"needs the data|everage"):
            getattr(loaded, method)()
    for call in [
        lambda m: m.anova(),
        lambda m: m.anova(1),
        lambda m: m.coefficients(0.9),
        lambda m: m.explain(0.9),
        *[lambda m: m.group_variation(0.9)] * bool(m.analysis.design.random),
    ]:
        call(m)
        try:
            assert_same(call, m, loaded)
        except cf.CountfitError as error:
            assert "needs the data" in str(error)
    assert_same(lambda m: m.coefficients(0.9, "wald"), m, loaded)


def test_an_infinite_estimate_says_that_other_limits_need_the_data(tmp_path):
    m = cf.fit("y ~ g", {"y": [0, 0, 0, 2, 3, 1], "g": list("bbbaaa")}, family="poisson")
    loaded = cf.load(m.save(tmp_path / "m.json"))
    assert loaded.coefficients().loc["g[T.b]", "upper"] == m.coefficients().loc["g[T.b]", "upper"] < 0
    assert "need the data" in loaded.coefficients(0.9, "wald").attrs["method"]


@pytest.mark.parametrize(
    "name", ["auto", "transforms", "biochemists_zinb", "epilepsy_absorbed", "epilepsy_random"]
)
def test_fits_pickle(name, tmp_path):
    m, data = original(name)
    copy = pickle.loads(pickle.dumps(m))
    for call in (str, lambda m: m.predictions(data), lambda m: m.residuals()):
        assert_same(call, m, copy)
    assert_same(str, m, pickle.loads(pickle.dumps(cf.load(m.save(tmp_path / "m.json")))))


def test_the_file_holds_no_rows_and_no_cluster_names(tmp_path):
    sizes = []
    for rows in (300, 30_000):
        rng = np.random.default_rng(0)
        data = {"y": rng.poisson(2, rows), "x": rng.normal(size=rows)}
        data["patient"] = [f"patient-{k // 3}" for k in range(rows)]
        text = (
            cf.fit("y ~ x", data, family="poisson", cluster="patient").save(tmp_path / "m.json").read_text()
        )
        assert "patient-" not in text
        json.loads(text, parse_constant=pytest.fail)
        sizes.append(len(text))
    assert sizes[1] < sizes[0] + 200


@pytest.mark.parametrize(
    "levels",
    [[True, False], [0.5, 2.0], [2**62 + 1, 2**62 + 2], np.array([1, 2**63 + 5], "u8"), ["é\n", "nan"]],
)
def test_levels_keep_their_type(levels, tmp_path):
    data = {"y": [1, 4, 3, 8], "g": np.tile(levels, 2)}
    loaded = cf.load(cf.fit("y ~ factor(g)", data, family="poisson").save(tmp_path / "m.json"))
    assert list(loaded.predict(data)) == pytest.approx([2, 6, 2, 6])


@pytest.fixture
def content():
    return json.loads((SAVED / "ships_offset.json").read_text())


def refusal(tmp_path, text):
    path = tmp_path / "m.json"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(cf.CountfitError) as caught:
        cf.load(path)
    return str(caught.value)


def test_damaged_and_foreign_files_are_refused(tmp_path, content):
    text = json.dumps(content)
    assert "cut short" in refusal(tmp_path, text[: len(text) // 2])
    assert "cut short" in refusal(tmp_path, '{"a":' * 100_000)
    assert "checksum" in refusal(tmp_path, text.replace('"observations": 34', '"observations": 35'))
    assert "checksum" in refusal(tmp_path, text.replace('"observations": 34', '"observations": NaN'))
    assert "newer countfit" in refusal(tmp_path, json.dumps(content | {"version": 3}))
    assert "no format version" in refusal(tmp_path, json.dumps(content | {"version": "1"}))
    for other in ("", "[1]", '{"a": 1}', "y,x\n1,2\n", pickle.dumps({"a": 1})):
        assert "not a saved countfit model" in refusal(tmp_path, other)
    with pytest.raises(cf.CountfitError, match="no file"):
        cf.load(tmp_path / "absent.json")


def test_layout_does_not_matter(tmp_path, content):
    path = tmp_path / "m.json"
    path.write_text(json.dumps(content, sort_keys=True, indent=4), encoding="utf-8-sig", newline="\r\n")
    assert str(cf.load(path)) == str(cf.load(SAVED / "ships_offset.json"))


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (("estimate", "information", "shape"), [10**9, 10**9]),
        (("estimate", "parameters", "float64"), "AAAA"),
        (("estimate", "likelihood", "name"), "os.system"),
        (("estimate", "statistics"), None),
        (("design", "formulas", 0, "text"), "incidents ~ ship * year"),
        (("design", "factors", 0, "levels"), list("EDCBA")),
        (("design", "transforms"), {"poly(x, 2)": {"degree": 10**9}}),
        (("design", "steps"), [{"step": "keep", "part": "mean", "columns": [0] * 99, "lost": None}]),
        (("results", "coefficients", 0, "estimate"), 1.0),
        (("results", "notes"), [1]),
    ],
)
def test_fields_are_checked_even_with_a_right_checksum(tmp_path, content, place, value):
    fields = content["model"]
    for key in place[:-1]:
        fields = fields[key]
    fields[place[-1]] = value
    assert "damaged" in refusal(tmp_path, json.dumps(content | {"sha256": checksum(content["model"])}))


def test_a_mean_on_the_boundary_stays_exactly_zero(tmp_path):
    data = {"x": [0, 0, 1, 1, 2, 2, 3, 3], "y": [0, 0, 0, 1, 2, 4, 7, 6]}
    m = cf.fit("y ~ x", data, family="poisson", link="identity")
    loaded = cf.load(m.save(tmp_path / "m.json"))
    assert loaded.predict({"x": [0, 1e-9]}).tolist() == [0, 0]
