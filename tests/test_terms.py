"""What is written inside a term means what it means in R, or is refused."""

import os

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from cases import DATA as FOLDER
from cases import load_cases

import countfit as cf
from countfit.cli import main
from countfit.data.frame import Frame
from countfit.data.table import MemoryTable
from countfit.design import spread
from countfit.design.evaluate import numbers_or_dates
from countfit.design.syntax import Name

FROM_R = load_cases(os.environ.get("TERMS", "reference/terms.json"))
GRADES = pd.CategoricalDtype(["low", "mid", "high", "top"], ordered=True)
AS_TEXT = pd.DataFrame(FROM_R["data"])
DATA = AS_TEXT.astype({"grade": GRADES, "before": GRADES}).assign(
    size=lambda d: pd.Categorical(d["size"].astype(int), [30, 10, 20]),
    **{name: pd.to_datetime(AS_TEXT[name]) for name in ("day", "end", "time")},
)


def linear(formula, data=DATA):
    return cf.fit(formula, data, family="gaussian")


@pytest.mark.parametrize("case", FROM_R["cases"], ids=lambda case: case["formula"])
def test_terms_equal_r(case):
    m = linear(case["formula"])
    expected = list(np.array(case["coef"], dtype=float))
    assert list(m.coef) == pytest.approx(expected, rel=1e-6, abs=1e-10, nan_ok=True)
    # Three rows alone, with categories and dates as plain text, are coded as they were in fitting.
    assert list(m.predict(AS_TEXT.iloc[[0, 1, -1]])) == pytest.approx(case["fitted"], rel=1e-7)
    if case["levels"] and m.coef.index[0] == "Intercept":
        names = [name.partition("[T.")[2][:-1].lower() for name in m.coef.index[1:]]
        assert names == [level.lower().replace(" inf", "inf") for level in case["levels"][1:]]


def assert_same(term, column, data=DATA):
    by_hand = linear("y ~ own", data.assign(own=column))
    assert list(linear(f"y ~ {term}", data).coef) == pytest.approx(list(by_hand.coef))


def test_python_spellings():
    assert_same("np.where(x > 0, np.log(u), np.pi)", np.where(DATA.x > 0, np.log(DATA.u), np.pi))
    assert_same("np.round(tie, 1)", np.round(DATA.tie, 1))
    assert_same('I(b == "True")', DATA.b)


def test_typed_breaks_keep_six_digits_and_bands_never_share_a_name():
    assert linear("y ~ cut(dose, c(-1, 7, 1234))").coef.index[1].endswith("[T.(7,1234]]")
    m = linear("y ~ cut(k + 1e7, 1e7 + c(-1, 1, 3, 5))")
    assert m.coef.index[2].endswith("[T.(10000003,10000005]]")


def test_a_number_that_is_no_position_names_the_reference():
    assert [name[-4:] for name in linear("y ~ relevel(factor(dose), 100)").coef.index[1:3]] == [
        "T.0]",
        "T.5]",
    ]


def test_codes_count_a_level_whose_rows_are_dropped():
    data = DATA.assign(y=DATA.y.where(DATA.dose != 5))
    assert_same("as.numeric(factor(dose))", DATA.dose.map({0: 1, 5: 2, 10: 3, 100: 4, 1000: 5}), data)


def test_a_column_wins_over_a_constant(tmp_path):
    data = DATA.assign(T=DATA.u, pi=DATA.x)
    m = cf.fit("y ~ I(pi * T) + scale(age, scale = F)", data, family="poisson", exposure="T")
    by_hand = cf.fit("y ~ I(x * u) + scale(age, scale = FALSE)", data, family="poisson", exposure="u")
    assert m.coef.index[1] == "I(pi * T)" and list(m.coef) == pytest.approx(list(by_hand.coef))
    loaded = cf.load(m.save(tmp_path / "m.json"))
    assert list(loaded.predict(data.assign(F=9))) == pytest.approx(list(by_hand.predict(data)))


def test_the_command_finds_a_column_with_a_constants_name(tmp_path):
    DATA.assign(T=DATA.u).to_csv(tmp_path / "d.csv", index=False)
    main(
        [
            "fit",
            str(tmp_path / "d.csv"),
            "y ~ I(pi * x * T)",
            "--family",
            "gaussian",
            "--save",
            str(tmp_path / "m.json"),
        ]
    )
    assert list(cf.load(tmp_path / "m.json").coef) == pytest.approx(list(linear("y ~ I(pi * x * u)").coef))


DAYS = (DATA.day - pd.Timestamp("1970-01-01")).dt.days


@pytest.mark.parametrize("day", [DATA.day, DATA.day.dt.date, AS_TEXT.day], ids=["datetime", "date", "text"])
def test_dates_are_days_however_they_are_stored(day):
    assert_same("as.numeric(day)", DAYS, DATA.assign(day=day))
    assert list(numbers_or_dates(Name("day"), Frame.of({"day": day}), {})) == list(DAYS)


def test_times_zones_and_durations():
    data = DATA.assign(local=DATA.day.dt.tz_localize("Etc/GMT-2"), wait=DATA.end - DATA.day)
    first = AS_TEXT.day[0]
    assert_same("I(as.numeric(local) / 3600)", DAYS * 24 - 2, data)
    assert_same(f'I(local >= "{first}")', AS_TEXT.day >= first, data)
    assert_same('as.numeric(wait, units = "hours")', data.wait.dt.days * 24, data)
    assert list(numbers_or_dates(Name("t"), Frame.of({"t": ["1970-01-02 06:00"]}), {})) == [1.25]


def test_the_unit_of_times_is_the_one_in_fitting():
    m = linear("y ~ as.numeric(time)")
    assert m.predict({"time": ["2020-01-01"]}).iloc[0] == pytest.approx(m.coef @ [1, 18262 * 86400])


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("ifelse(is.na(x), 0, x)", "Fill the gaps"),
        ("I(x > 0 && b)", "write '&'"),
        ("I(0 < x < 1)", "a < x & x < b"),
        ("I(k == c(1, 2))", "use %in%"),
        ("max(x, 0)", "pmax()"),
        ("I(log(x) > 0)", "has no level in rows 4, 5"),
        ('I(f > "a")', "give the order"),
        ('I(grade > "medium")', "The levels are 'low', 'mid'"),
        ("as.numeric(f)", "as.numeric(factor(f))"),
        ("ifelse(b, size, 0)", "a factor's codes"),
        ('cut(x, 3, c("a", "b"))', "3 levels and 2 labels"),
        ("cut(k, quantile(k, 0:10 / 10))", "unique()"),
        ("cut(x, 3, wide = TRUE)", "Write cut(x, breaks, labels"),
        ("poly(x, u)", "where a setting is needed"),
        ("stats::offset(x)", "Write offset()"),
        ("scale(x)[, 1]", "do not take subsets"),
        ("T + x", "no column 'T'"),
        ("log(day)", "has the date"),
        ("log(wait)", "has the duration"),
        ("as.numeric(wait)", 'units = "days"'),
        ("as.numeric(time - min(time))", "difftime("),
        ('I(day > "March")', "'March' is not a date"),
        ("as.numeric(as.Date(f))", "is not a date for 'f' in rows 1, 2"),
    ],
)
def test_refusals_say_what_to_write(term, words):
    with pytest.raises(cf.CountfitError) as caught:
        linear(f"y ~ {term}", DATA.assign(wait=DATA.end - DATA.day))
    assert words in str(caught.value)


def test_new_rows_that_have_no_code_are_refused():
    with pytest.raises(cf.CountfitError, match=r"'7' is not a known level for 'factor\(dose\)' in row 2"):
        linear("y ~ as.numeric(factor(dose))").predict({"dose": [5, 7]})
    with pytest.raises(cf.CountfitError, match="'20200301' is not a date"):
        linear("y ~ as.numeric(day)").predict({"day": [20200301]})


@pytest.mark.parametrize(
    ("term", "column", "setting"),
    [
        ("as.numeric(grade)", "grade", ["low", "mid", "top"]),
        ("as.numeric(factor(dose))", "dose", [0, 5, 10, 100, 1000]),
        ('I(f == "b")', "f", ["a", "b", "c"]),
        ("interaction(k, g)", "k", range(6)),
        ("ifelse(b, u, 0)", "b", [False, True]),
        ('factor(g, labels = c("off", "on"))', "g", ["no", "yes"]),
        ('ifelse(age > 40, "old", "young")', "age", [50, 20]),
        ('I(day >= "2020-06-01")', "day", ["2020-01-01", "2020-12-01"]),
    ],
)
def test_means_and_effects_are_those_of_predictions(term, column, setting):
    m = cf.fit(f"y ~ x + {term}", DATA, family="poisson")
    means = np.array([m.predict(DATA.assign(**{column: value})).mean() for value in setting])
    assert list(m.adjusted_means(column)["estimate"]) == pytest.approx(list(means))
    assert list(m.marginal_effects([column])["estimate"]) == pytest.approx(list(means[1:] - means[0]))


def test_the_slope_in_a_date_is_per_day():
    m = linear("y ~ as.numeric(time) + as.numeric(day - min(day))")
    assert list(m.marginal_effects()["estimate"]) == pytest.approx(
        list(m.coef.iloc[1:] * [86400, 1]), rel=1e-5
    )


@pytest.mark.parametrize(
    "side",
    [
        "ns(day, 3) * g + factor(k %% 2, labels = c('even', 'odd'))",
        "poly(as.numeric(factor(dose)), 2) + interaction(f, b) + I(grade > before)",
        "cut(u, 3) + I(age - median(age)) + relevel(factor(k), 3) + I(f == 'a') + I(f == 'b')",
    ],
)
def test_results_files_and_partitions_agree(side, tmp_path):
    m = cf.fit(f"y ~ {side}", DATA, family="poisson")
    assert "Intercept" in str(m) and m.explain() and m.plot("effects").axes
    loaded = cf.load(m.save(tmp_path / "m.json"))
    assert list(loaded.predict(AS_TEXT)) == pytest.approx(list(m.predict(DATA)))
    # Sorted, so that no partition has every level.
    parts = dd.from_pandas(DATA.sort_values(["dose", "f", "k"], ignore_index=True), npartitions=3)
    pd.testing.assert_series_equal(cf.fit(f"y ~ {side}", parts, family="poisson").coef, m.coef)


def test_a_model_in_format_1_keeps_the_meaning_that_its_terms_had(tmp_path):
    """Release 0.1.0 fitted the file's formula to DATA with T = u, and family="gaussian"."""
    m, d = cf.load(FOLDER / "reference" / "old_terms.json"), DATA.assign(T=DATA.u)
    columns = {
        "Intercept": 1,
        "log(T)": np.log(d.u),
        "I(k %in% c(1:2, 5))[T.True]": d.k == 5,
        'I(b == "TRUE" | x > 0)[T.True]': d.x > 0,
        "round(tie, 1)": np.round(d.tie, 1),
        "I(age/sd(age))": d.age / d.age.std(),
        "as.numeric(size)": d["size"].astype(int),
        "cut(k, c(0, 2, 9), FALSE)[T.[2,9)]": d.k >= 2,
        "factor(round(-x/3))[T.-0]": np.round(-d.x / 3) == 0,
        "factor(round(-x/3))[T.1]": np.round(-d.x / 3) == 1,
    }
    assert list(m.coef.index) == list(columns)
    expected = list(sum(m.coef[name] * column for name, column in columns.items()))
    assert list(m.predict(d)) == pytest.approx(expected)
    assert list(cf.load(m.save(tmp_path / "again.json")).predict(d)) == pytest.approx(expected)


def distinct(values, most, pieces):
    class Pieces(MemoryTable):
        def map(self, function):
            return [
                function(self.frame.take(rows)) for rows in np.array_split(np.arange(len(values)), pieces)
            ]

    return list(spread.ColumnSummary(Pieces({"x": values}), lambda frame: (frame["x"], None)).distinct(most))


def test_distinct_values_are_thinned_evenly_whatever_the_partitions(monkeypatch):
    values = np.random.default_rng(0).permutation(np.repeat(np.arange(1001.0), 2))
    assert distinct(values, 2000, 3) == list(range(1001))
    assert distinct(values, 5, 3) == [0, 250, 500, 750, 1000]
    monkeypatch.setattr(spread, "MOST_DISTINCT", 200)
    assert distinct(values, 5, 1) == distinct(values, 5, 7) == pytest.approx([0, 250, 500, 750, 1000], abs=80)
