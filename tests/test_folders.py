"""A folder is read as the same rows in one file would be, and `predict` passes its input through."""

import datetime
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

import countfit as cf
from countfit.cli import main
from countfit.data.files import folder

Y = [3, 1, 4, 1, 5, 9, 2, 6]
LONG = 7_000_000_000_000_000_001


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "parts").mkdir()


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        found = main(list(arguments))
        out, run.remarks = capsys.readouterr()
        assert found == status, run.remarks
        return out

    return run


@pytest.fixture
def estimates(run):
    def estimates(*arguments):
        found = json.loads(run("fit", *arguments, "--family", "poisson", "--json"))
        return {"rows": found["nobs"]} | {row["term"]: row["estimate"] for row in found["coefficients"]}

    return estimates


def write(first, second):
    """Two files in a folder, and one with all their rows."""
    table = pd.DataFrame({"y": Y, "g": [*first, *first, *second, *second]})
    for name, rows in {"parts/a.csv": table[:4], "parts/b.csv": table[4:], "whole.csv": table}.items():
        rows.to_csv(name, index=False)


@pytest.mark.parametrize(
    ("first", "second", "formula"),
    [
        (["10", "11"], ["09", "10"], "y ~ g"),
        (["10", "n/a"], ["09", "10"], "y ~ factor(g)"),
        (["1.10", "1.1"], ["V1", "1.10"], "y ~ factor(g)"),
        (["TRUE", "FALSE"], ["TRUE", "unsure"], "y ~ g"),
        (["N/A", "N/A"], ["N/A", "yes"], "y ~ g"),
        (["", ""], [str(LONG), str(LONG + 1)], "y ~ factor(g)"),
        (["5", ""], [str(LONG), str(LONG + 1)], "y ~ factor(g)"),
        ([str(LONG), ""], [str(LONG), str(LONG * 100)], "y ~ factor(g)"),
        (["1", "2"], ["1.0", ""], "y ~ factor(g)"),
        (["2020-01-31", "2020-02-01"], ["31/01/2020", "01/02/2020"], "y ~ factor(g)"),
    ],
)
def test_a_column_has_one_reading_in_all_files(estimates, first, second, formula):
    write(first, second)
    assert estimates("parts", formula) == pytest.approx(estimates("whole.csv", formula))
    assert_frame_equal(cf.read("parts"), cf.read("whole.csv"))


@pytest.mark.parametrize(("first", "second"), [(["4.1", "5"], ["4.10", "5"]), (["7", "10"], ["07", "10"])])
def test_spellings_are_compared_between_files(run, estimates, first, second):
    write(first, second)
    run("fit", "parts", "y ~ factor(g)", status=1)
    assert f"{first[0]!r}" in run.remarks and "--text 'g'" in run.remarks
    assert len(estimates("parts", "y ~ g", "--text", "g")) == 4


def test_files_that_are_left_out_are_named(run, tmp_path):
    write("ab", "bc")
    (tmp_path / "parts/c.xlsx").touch()
    run("check", "parts", "y ~ g")
    assert "c.xlsx" in run.remarks


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_folder_names_are_columns(run, estimates, tmp_path, kind):
    table = pd.DataFrame({"y": Y, "month": ["01", "01", "02", "02", "11", "11", None, None], "x": Y[::-1]})
    for month, rows in table.fillna("__HIVE_DEFAULT_PARTITION__").groupby("month"):
        place = tmp_path / "runs [new]" / "site=Le%20Mans" / f"month={month}"
        place.mkdir(parents=True)
        getattr(rows.set_index("x")[["y"]], f"to_{kind}")(place / f"0.{kind}")
    table.to_csv("whole.csv", index=False)
    for formula in ("y ~ month + x", "y ~ factor(month)"):
        expected = estimates("whole.csv", formula)
        assert estimates("runs [new]", formula, "--save", "m.json") == pytest.approx(expected)
    rows = json.loads(run("predict", "m.json", "runs [new]", "--json"))
    assert [(row["site"], row["month"]) for row in rows[::2]] == [
        ("Le Mans", m) for m in ("01", "02", "11", None)
    ]
    assert [row["estimate"] for row in rows[:6:2]] == pytest.approx([2, 2.5, 7])


def test_parquet_files_of_many_row_groups_and_differing_types(estimates, monkeypatch):
    monkeypatch.setattr(folder, "PIECE_BYTES", 1)
    pq.write_table(pa.table({"y": Y[:4], "g": [1, None, 2, -9]}), "parts/a.parquet", row_group_size=2)
    pq.write_table(pa.table({"y": Y[4:], "g": pd.Categorical(["1", "x", "2", "-9"])}), "parts/b.parquet")
    expected = {"rows": 5, "Intercept": np.log(4), "g[T.2]": np.log(3 / 4), "g[T.x]": np.log(9 / 4)}
    assert estimates("parts", "y ~ g", "--missing=-9") == pytest.approx(expected)


def test_an_evenly_spaced_index_is_a_column(monkeypatch):
    monkeypatch.setattr(folder, "PIECE_BYTES", 1)
    years = pd.RangeIndex(1990, 2030, 5, name="year")
    pd.DataFrame({"y": Y}, years).to_parquet("parts/a.parquet", row_group_size=3)
    for source in ("parts", "parts/a.parquet"):
        assert cf.read(source, columns=["year"]).year.tolist() == list(years)


def test_predict_keeps_a_parquet_files_values_and_types(run):
    cf.fit("y ~ x", {"y": Y, "x": range(8)}).save("m.json")
    table = pa.table(
        {
            "x": pa.array([1, None], pa.int8()),
            "id": [LONG, None],
            "price": [Decimal("1.10"), None],
            "day": [datetime.date(2020, 2, 1), None],
            "stay": [datetime.timedelta(days=2), None],
            "ward": pa.array(["b", None]).dictionary_encode(),
        }
    )
    pq.write_table(table, "new.parquet")
    run("predict", "m.json", "new.parquet", "-o", "out.parquet")
    assert pq.read_table("out.parquet").select(table.column_names).equals(table)
    assert f"\n1,{LONG},1.10,2020-02-01,2 days 00:00:00,b," in run("predict", "m.json", "new.parquet")
    assert [row["id"] for row in json.loads(run("predict", "m.json", "new.parquet", "--json"))] == [
        LONG,
        None,
    ]


@pytest.mark.parametrize("source", ["parts", "whole.csv"])
@pytest.mark.parametrize("cells", [["0042", "12"], ["3.1", "3.10"], [LONG, LONG + 1], ["1,095", "12"]])
def test_predict_keeps_a_text_files_codes(run, source, cells):
    cf.fit("n ~ y", {"n": Y[::-1], "y": Y}).save("m.json")
    write([cells[0], ""], [cells[1], ""])
    run("predict", "m.json", source, "-o", "out.parquet")
    assert pq.read_table("out.parquet")["g"].drop_null().to_pylist()[::2] == cells


@pytest.mark.parametrize("formula", ["y ~ factor(g)", "y ~ 1 | g", "y ~ 1 | g^h"])
@pytest.mark.parametrize(
    ("levels", "cell"), [(["2.1", "2.10"], "2.10"), (["01", "02"], "2"), (["x", "N/A"], "N/A")]
)
def test_predict_reads_codes_as_the_model_has_them(run, tmp_path, formula, levels, cell):
    cf.fit(formula, {"y": Y, "g": levels * 4, "h": "k"}, family="poisson").save("m.json")
    (tmp_path / "new.csv").write_text(f"g,h\n{cell},k\n")
    assert json.loads(run("predict", "m.json", "new.csv", "--json"))[0]["estimate"] == pytest.approx(17 / 4)
