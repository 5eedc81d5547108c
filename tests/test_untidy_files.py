"""Markers for missing values, quotes, footnotes and totals lose or add no row unnoticed."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import countfit as cf
from countfit.data.files import delimited, typed


@pytest.fixture(params=["small", "large"])
def read(request, tmp_path, monkeypatch):
    """Read text or a table from a file. Each test also takes the route that large files do."""
    if request.param == "large":
        monkeypatch.setattr(delimited, "LARGE_BYTES", 0)
        monkeypatch.setattr(typed, "LARGE_BYTES", 0)

    def read(content, **options):
        path = tmp_path / ("d.txt" if isinstance(content, str) else "d.parquet")
        if isinstance(content, str):
            path.write_text(content, encoding="utf-8")
        else:
            pq.write_table(pa.table(content), path)
        return cf.read(path, **options)

    return read


def notes(frame):
    return " ".join(frame.attrs.get("notes", []))


@pytest.mark.parametrize("cell", ["#N/A", "#NV", "#REF!", "#DIV/0!"])
def test_a_failed_formula_among_words_is_missing(read, cell):
    words = ["#1", cell, "oak"]
    for content in (
        "f,y\n" + "".join(f"{word},1\n" for word in words),
        {"f": pa.array(words).dictionary_encode()},
    ):
        frame = read(content)
        assert frame.f.dropna().tolist() == ["#1", "oak"]
        assert f"{cell!r} in 'f' as missing" in notes(frame)


@pytest.mark.parametrize(
    ("values", "marker"),
    [
        (pa.array(["NA", "b"]), "NA"),
        (pa.array(["refused", "b"], pa.large_string()).dictionary_encode(), "refused"),
        (pa.array([-99.9, 1], pa.float32()), "-99.9"),
        (pa.array([1e30, 1]), "1e30"),
        (pa.array([255, 1], pa.uint8()), "255.0"),
        (pa.array([2**60 + 1, 2**60]), str(2**60 + 1)),
        (pa.array([Decimal("-9.00"), Decimal("1.50")]), "-9"),
        (pa.array([Decimal(-9), Decimal(15)]), "-9"),
        (pa.array([datetime.date(1900, 1, 1), datetime.date(2020, 1, 1)]), "1900-01-01"),
        (pa.array([datetime.datetime(1900, 1, 1), datetime.datetime(2020, 1, 1, 8)]), "1900-01-01"),
        (pa.array([False, True]), "FALSE"),
    ],
)
def test_missing_applies_to_every_type(read, values, marker):
    assert read({"v": values}).v.notna().all()
    column = read({"v": values}, missing=["-1", "none", "0.5", marker]).v
    assert column.isna().tolist() == [True, False]
    assert marker not in getattr(column.dtype, "categories", [])


@pytest.mark.parametrize(
    ("cells", "marker"),
    [(["99", "01"], "99"), (["-9,9", "1,5"], "-9,9"), (["9" * 22, "9" * 21 + "8"], "9" * 22)],
)
def test_missing_applies_to_every_spelling(read, cells, marker):
    frame = read("v;y\n" + "".join(f"{cell};1\n" for cell in cells), missing=marker)
    assert frame.v.isna().tolist() == [True, False]


def test_long_identifiers_stored_as_decimals(read):
    frame = read({"a": [Decimal(2**60 + 1), None], "b": [Decimal(10**24 + 1), Decimal(10**24)]})
    assert (frame.a[0], frame.b.tolist()) == (2**60 + 1, [str(10**24 + 1), str(10**24)])


def test_stata_labels(tmp_path):
    data = pd.DataFrame({"kids": [0, 2, 5, 2, 0, 5, 9], "job": [1, 1, 2, 2, 3, 3, 3]})
    labels = {
        "kids": {0: "none", 2: "two", 5: "five", 9: "refused"},
        "job": {1: "farm", 2: "other", 3: "other"},
    }
    data.to_stata(tmp_path / "d.dta", write_index=False, value_labels=labels)
    for marker in ("refused", 9):
        frame = cf.read(tmp_path / "d.dta", missing=marker)
        assert list(frame.kids.cat.categories) == ["none", "two", "five"]
        m = cf.fit("kids ~ job", frame, family="poisson")
        assert list(m.coef.index[1:]) == ["job[T.other (2)]", "job[T.other (3)]"]
        assert list(np.exp(m.coef)) == pytest.approx([1, 3.5, 2.5])


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ('y,size,n\n1,a,2\n3,"big,4\n5,b,6\n7,9",8\n', 3),
        ('y,size\n1,pipe\n2,"\n3,"\n4,rod\n', 3),
        ('a;y;b\n"x;1;u\nv;2;6"\nw;3;z\n', 2),
        ('"Survey of pipes\ny,size\n1,3"\n2,b\n3,c\n', 1),
    ],
)
def test_stray_quotes_that_pair_up_are_refused(read, content, line):
    with pytest.raises(cf.CountfitError, match=f"quote on line {line} "):
        read(content)


@pytest.mark.parametrize("cell", ["two\nlines", "12 High St\nFlat 3, Soho, London", "a, b\n\nc"])
def test_a_cell_of_several_lines_is_one_cell(read, cell):
    assert read(f'y,x,t\n1,2,"{cell}"\n3,4,6" nail\n').t.tolist() == [cell, '6" nail']


@pytest.mark.parametrize("rows", [3, 400])
@pytest.mark.parametrize(
    "note",
    [
        "Figures were revised after the audit",
        "Figures were revised after the audit,",
        "Figures were revised, rounded, checked, and then published",
        "Source: Census, 2020",
        "* provisional, see text",
    ],
)
def test_footnotes_of_any_number_and_shape(read, rows, note):
    content = "y,town\n" + "4,Ely\n" * rows + f"{note}\n" * 250
    for options in ({}, {"columns": ["y"]}):
        frame = read(content, **options)
        assert frame.y.tolist() == [4] * rows
        assert "Skipped 250 rows below" in notes(frame)


def test_a_stray_cell_is_named_although_its_row_is_dropped(read):
    with pytest.raises(cf.CountfitError, match="also text: 'kg' in row 1 "):
        cf.fit("y ~ x", read("x,y\nkg,\n1.5,2\n2.5,4\n3,3\n"))


@pytest.mark.parametrize(
    "content",
    [
        "name,remark\nAnn,none\nBo van der Berg,moved away in the spring\n",
        "stars,site\nns,a\n**,b\n",
        "remark,y\nnone,1\nNote: called twice,2\n",
    ],
)
def test_a_last_row_that_fits_the_columns_is_data(read, content):
    assert len(read(content)) == 2


def test_a_footnote_of_several_lines(read):
    assert len(read('x,y\n1,1\n2,2\n"The figures are provisional, and\nmay be revised, later"\n')) == 2


def test_a_marker_matches_no_other_number(read):
    assert read("x,y\n1,1\ninf,2\n", missing=["1,000", "inf"]).count().tolist() == [1, 2]


def blocks(size):
    table = pd.DataFrame({"x": 0.25, "y": np.random.default_rng(size).poisson(9, 6 * size)})
    return table.assign(land=np.repeat(["A", "B"], 3 * size), shire=np.repeat(list("pqrstu"), size))


def with_totals(table, spans, label, column="shire", above=False):
    sums = [{"x": 0.25, "y": table.y[a:b].sum(), "land": "-", "shire": "-", column: label} for a, b in spans]
    index = [a - 0.5 if above else b - 0.5 for a, b in spans]
    return pd.concat([table, pd.DataFrame(sums, index)]).sort_index(kind="stable")


@pytest.mark.parametrize("size", [25, 300])
@pytest.mark.parametrize(
    ("spans", "label", "options"),
    [
        ([(2, 3)], "Subtotal", {}),
        ([(2, 3)], "TOTAL r", {"above": True}),
        ([(1, 2), (4, 5)], "Total", {}),
        ([(0, 1), (1, 2), (2, 3), (0, 3), (3, 4), (4, 5), (5, 6), (3, 6), (0, 6)], "Total", {}),
        ([(1, 2), (3, 4)], None, {}),
        ([(0, 3)], "Summe", {"column": "x"}),
    ],
)
def test_subtotals_anywhere(read, size, spans, label, options):
    table = blocks(size)
    untidy = with_totals(table, size * np.array(spans), label, **options)
    contents = [untidy.to_csv(index=False)] + [untidy.reset_index(drop=True)] * (untidy.x.dtype == float)
    for content in contents:
        for columns in (None, ["y"]):
            frame = read(content, columns=columns)
            assert frame.y.tolist() == table.y.tolist()
            assert "Skipped the totals" in notes(frame)


def test_a_subtotal_that_is_out_of_date_is_pointed_out(read):
    untidy = with_totals(blocks(300), [(300, 600)], "Total")
    untidy.loc[599.5, "y"] += 7
    assert "row 601 (counting data rows from 1) may hold totals" in notes(
        read(untidy.to_csv(), columns=["y"])
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_level_called_total_and_gaps_are_no_totals(read, seed):
    r = np.random.default_rng(seed)
    hips = r.choice(["Total", "Partial", "None", None], 500, p=[0.1, 0.5, 0.37, 0.03])
    frame = read({"hip": hips.tolist(), "y": r.negative_binomial(1, np.where(hips == "Total", 0.02, 0.1))})
    assert (len(frame), notes(frame)) == (500, "")
