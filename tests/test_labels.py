"""Codes, identifiers and dates keep their identity from a file or frame to a fit and its predictions."""

import datetime
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import countfit as cf
from countfit.data.frame import Frame
from countfit.design.levels import Levels
from countfit.sklearn import CountRegressor

Y = [1, 6, 14, 2, 4, 11, 0, 5, 17, 1, 9, 10]
MEANS = [1, 6, 13]  # of every third row
LONG = 9_007_199_254_740_992_001


def thrice(labels):
    return list(labels) * (len(Y) // len(labels))


def poisson(formula, data, **options):
    return cf.fit(formula, data, family="poisson", **options)


@pytest.fixture
def read(tmp_path):
    def read(cells, **options):
        lines = [f"{y};{cell}" for y, cell in zip(Y, thrice(cells), strict=True)]
        (tmp_path / "d.csv").write_text("\n".join(["y;g", *lines]), encoding="utf-8")
        return cf.read(tmp_path / "d.csv", **options)

    return read


@pytest.mark.parametrize(
    "cells",
    [
        ("007", "010", "120"),
        ("95", "0810", "1000"),
        ("001.1", "002.0", "250.4"),
        [str(10**21 + k) for k in range(3)],
    ],
)
def test_codes_are_kept_as_written_and_ordered_by_size(read, cells):
    data = read(cells)
    assert data.g.tolist() == thrice(cells)
    m = poisson("y ~ factor(g)", data)
    assert list(m.coef.index[1:]) == [f"factor(g)[T.{cell}]" for cell in cells[1:]]
    assert list(m.predict(data[:3])) == pytest.approx(MEANS)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ g",
        "y ~ sin(g / 2)",
        "y ~ I(g > 5)",
        "y ~ I(g %in% c(3, 12))",
        "y ~ factor(g, levels = c(12, 3, 9))",
        "y ~ C(g, Treatment(9))",
        "y ~ offset(log(g))",
        "g ~ y",
    ],
)
def test_a_padded_number_is_still_a_number(read, formula):
    padded, plain = read(["03", "09", "12"]), read(["3", "9", "12"])
    m, expected = poisson(formula, padded), poisson(formula, plain)
    assert list(m.coef) == pytest.approx(list(expected.coef))
    for fit, new in ((m, plain), (expected, padded), (m, {"g": padded.g.tolist(), "y": Y})):
        assert list(fit.predict(new)) == pytest.approx(list(expected.predict()))


def test_a_padded_code_can_be_named_in_a_formula(read):
    assert list(poisson('y ~ I(g == "09")', read(["03", "09", "12"])).predict()[:2]) == pytest.approx([7, 6])


def test_a_subset_of_padded_numbers_with_gaps(read):
    data = read(["03", "11", "12", "n/a"])
    assert poisson("y ~ g", data[data.g != "03"]).nobs == 6


def test_the_users_own_text_is_not_taken_for_numbers():
    with pytest.raises(cf.CountfitError, match="numbers stored as text"):
        poisson("y ~ g", {"y": Y, "g": thrice(["01", "02", "03"])})


@pytest.mark.parametrize("formula", ["y ~ factor(g)", "y ~ 1 | g", "y ~ (1 | g)"])
@pytest.mark.parametrize(
    "cells",
    [("250.0", "250.00", "401.9"), ("3,2", "3,20", "4,5"), ("810", "0810", "0811"), ("2", "2.0", "2.5")],
)
def test_one_number_spelt_in_two_ways_is_no_level_unasked(read, cells, formula):
    with pytest.raises(cf.CountfitError, match=r"one number but may be two.*text='g'"):
        poisson(formula, read(cells))
    assert list(poisson("y ~ g", read(cells)).coef.index) == ["Intercept", "g"]
    assert list(poisson("y ~ g", read(cells, text="g")).predict()[:3]) == pytest.approx(MEANS)


def test_a_whole_number_printed_as_a_float_is_the_same_level(read):
    assert len(poisson("y ~ factor(g)", read(["1", "1.0", "2"])).coef) == 2


def test_text_reads_any_cells_as_written(read):
    cells = ["1,095", "TRUE", "1e3", ""]
    assert read(cells, text=["g"]).g.fillna("").tolist() == thrice(cells)
    assert list(read(cells, text=["g"], columns=["y"])) == ["y"]
    with pytest.raises(cf.CountfitError, match="no column 'h'"):
        read(cells, text=["h"])


def test_new_values_are_not_given_a_neighbours_level(read):
    m = poisson("y ~ g", read(["7.1", "7.10", "08"], text="g"))
    assert list(m.predict({"g": [8]})) == pytest.approx([13])
    with pytest.raises(cf.CountfitError, match="more than one level"):
        m.predict({"g": [7.1]})
    with pytest.raises(cf.CountfitError, match="not fitted to"):
        m.predict({"g": ["7.100"]})


@pytest.mark.parametrize("formula", ["y ~ factor(g)", "y ~ 1 | g", "y ~ (1 | g)", "y ~ 1 | g^night"])
def test_a_saved_models_numbers_match_padded_codes(read, formula, tmp_path):
    # Format 1 may hold a date with its time of day, as this text has.
    m = poisson(formula, read(["1", "2", "30"]).assign(night="2020-02-01 00:00:00"))
    m.save(tmp_path / "m.json")
    new = read(["01", "02", "30"]).assign(night=pd.Timestamp("2020-02-01"))
    assert list(cf.load(tmp_path / "m.json").predict(new)) == pytest.approx(list(m.predict()))


IDS = [*thrice([LONG, LONG + 1, LONG + 2]), None]
HOLDERS = {
    "list": lambda: IDS,
    "objects": lambda: np.array(IDS, dtype=object),
    "masked": lambda: np.ma.array([*IDS[:-1], 0], mask=[each is None for each in IDS]),
    "nullable": lambda: pd.array(IDS, dtype="Int64"),
    "unsigned": lambda: pd.array([each and each + 2**63 for each in IDS], dtype="UInt64"),
    "decimal": lambda: pa.array([each and Decimal(each) for each in IDS]),
    "arrow": lambda: pa.chunked_array([IDS[:4], IDS[4:]]),
    "polars": lambda: pl.Series(IDS),
    "int128": lambda: pl.Series([each and each + 10**30 for each in IDS], dtype=pl.Int128),
    "sixteen digits": lambda: [each and float(each - LONG + 5 * 10**15) for each in IDS],
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_long_identifiers_with_a_gap(holder, tmp_path):
    data = {"y": [*Y, 3], "g": HOLDERS[holder]()}
    poisson("y ~ factor(g)", data).save(tmp_path / "m.json")
    m = cf.load(tmp_path / "m.json")
    found = m.predict(data)
    assert m.coef.index.is_unique and "e+" not in m.coef.index[1]
    assert list(found) == pytest.approx([*thrice(MEANS), np.nan], nan_ok=True)


def test_long_identifiers_in_a_file_stay_integers(read):
    assert read([LONG, LONG + 1, ""]).g.dropna().tolist() == [LONG, LONG + 1] * 4


def test_long_identifiers_in_partitions_of_different_types():
    pieces = [pd.DataFrame({"y": Y[:3], "g": g}) for g in ([LONG, LONG + 1, LONG + 2], [1.0, 1.0, np.nan])]
    data = dd.from_delayed([*map(dask.delayed, pieces)], meta=pieces[0], verify_meta=False)
    assert len(poisson("y ~ factor(g)", data).coef) == 4


def test_floats_that_have_lost_digits_are_no_identifiers():
    with pytest.raises(cf.CountfitError, match="last digits are lost"):
        poisson("y ~ 1 | g", {"y": Y, "g": np.array(thrice([LONG, LONG + 1, LONG + 9999]), dtype=float)})


def test_float_levels_of_a_saved_model_keep_their_names():
    levels = Levels("g", np.array([-0.0, 2e15 + 1]), np.ones(2))
    assert levels.names == ["-0", "2e+15"]
    assert levels.places(np.array([2 * 10**15 + 1, 0, 2 * 10**15])).tolist() == [1, 0, -1]


def test_fractions_that_differ_by_rounding_are_one_level():
    assert len(poisson("y ~ factor(g)", {"y": Y, "g": thrice([0.3, 0.1 + 0.2, 0.5])}).coef) == 2


DAYS = pd.to_datetime(["2022-03-04", "2022-03-15", "2022-11-02"])
SPELLINGS = {
    "timestamps": DAYS,
    "dates": [datetime.date(2022, 3, 4), datetime.date(2022, 3, 15), datetime.date(2022, 11, 2)],
    "categories": pd.Categorical(DAYS),
    "zoned": DAYS.tz_localize("Europe/Paris"),
    "iso": ["2022-03-04", "2022-03-15", "2022-11-02"],
    "midnight": ["2022-03-04T00:00:00", "2022-03-15 00:00", "2022/11/2"],
    "day first": ["4/3/2022", "15/3/2022", "2/11/2022"],
    "month first": ["03/04/2022", "03/15/2022", "11/02/2022"],
    "words": ["4 March 2022", "Mar 15, 2022", "02-Nov-22"],
    "points": ["04.03.2022", "15.03.2022", "02.11.2022"],
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("formula", ["y ~ factor(g)", "y ~ (1 | g)"])
def test_a_date_is_one_level_in_fitting_and_predicting(spelling, formula):
    typed, other = (pd.DataFrame({"y": Y, "g": thrice(each)}) for each in (DAYS, SPELLINGS[spelling]))
    other["g"] = other.g.astype(getattr(SPELLINGS[spelling], "dtype", object))
    for fitted, new in ((typed, other), (other, typed)):
        m = poisson(formula, fitted)
        assert list(m.predict(new)) == pytest.approx(list(m.predict()))


@pytest.mark.parametrize(
    "cells",
    [
        [*SPELLINGS["iso"], *SPELLINGS["day first"]],
        [*SPELLINGS["midnight"], *SPELLINGS["words"]],
        ["1/2/2022", "1/3/2022", "unknown", "01/02/2022", "01/03/2022", "unknown"],
    ],
)
def test_a_date_is_one_level_within_a_column(read, cells):
    data = read(cells)
    assert list(poisson("y ~ 1 | g", data).predict()) == pytest.approx(thrice(MEANS))
    assert len(poisson("y ~ factor(g)", dd.from_pandas(data, npartitions=4)).coef) == 3
    assert len(poisson("y ~ factor(g)", read(cells, text="g")).coef) == len(set(cells))


@pytest.mark.parametrize("spelling", ["day first", "words", "points"])
def test_dates_are_levels_in_the_order_of_time(read, spelling):
    assert list(np.exp(poisson("y ~ factor(g)", read(SPELLINGS[spelling])).coef)) == pytest.approx(MEANS)


def test_the_order_of_day_and_month_is_never_guessed(read):
    with pytest.raises(cf.CountfitError, match="'03/04/2022' could have the day or the month first"):
        poisson("y ~ factor(g)", read(["2022-03-04", "03/04/2022", "2022-04-03"]))
    with pytest.raises(cf.CountfitError, match="year first"):
        poisson("y ~ (1 | g)", read(SPELLINGS["iso"])).predict({"g": ["03/04/2022"]})
    m = poisson("y ~ 1 | g", read(SPELLINGS["day first"]))
    assert list(m.predict({"g": ["04/03/2022"]})) == pytest.approx([1])


@pytest.mark.parametrize("spelling", ["iso", "midnight", "day first", "points"])
def test_dates_in_a_file_are_known_for_dates(read, spelling):
    column = Frame.of(read(SPELLINGS[spelling]))["g"]
    assert column.is_date and column.levels.tolist() == SPELLINGS["iso"]


@pytest.mark.parametrize(
    ("values", "word"),
    [(DAYS, "date"), (SPELLINGS["iso"], "date"), (DAYS - DAYS[0].replace(day=1), "duration")],
)
def test_a_date_or_duration_is_not_called_text(values, word):
    with pytest.raises(cf.CountfitError, match=f"the {word} .* row") as caught:
        poisson("y ~ 1", {"y": Y, "t": thrice(values)}, exposure="t")
    assert "text" not in str(caught.value)


@pytest.mark.parametrize("kind", [">f8", ">i4", ">u2"])
def test_big_endian_arrays(kind):
    m = poisson(
        "y ~ factor(g)", {"y": np.array(Y, dtype=kind), "g": np.array(thrice([5, 900, 70]), dtype=kind)}
    )
    assert list(m.predict()) == pytest.approx(thrice(MEANS))


def test_arrow_categories_from_many_tables():
    names = [[f"{part}{k}" for k in range(90)] for part in "ab"]
    chunks = [pa.array(pd.Categorical(each)) for each in names]
    column = Frame.of(pa.table({"g": pa.chunked_array(chunks)}))["g"]
    assert column.levels[column.codes].tolist() == names[0] + names[1]


@pytest.mark.parametrize(
    "empty",
    [
        pa.nulls(2, pa.large_string()),
        pa.array([None, None], pa.string()).dictionary_encode(null_encoding="encode"),
    ],
)
def test_an_arrow_column_of_text_with_no_values(empty):
    assert poisson("y ~ g", {"y": Y, "g": thrice("abc")}).predict(pa.table({"g": empty})).isna().all()


@pytest.mark.parametrize("formula", [None, "~ g + x"])
def test_an_arrow_table_in_scikit_learn(formula):
    columns = {"g": thrice("abc"), "x": thrice([0.5, 2, 1, 3])}
    fits = [
        CountRegressor(formula, family="poisson").fit(each, Y).predict(each)
        for each in (pa.table(columns), pd.DataFrame(columns))
    ]
    assert fits[0] == pytest.approx(fits[1])
