import datetime
import gzip
import io
import sys
from decimal import Decimal
from importlib.resources import files
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from countfit.data.files import atomic_path, delimited, read, typed
from countfit.data.files.frame import read_file
from countfit.data.files.options import Options
from countfit.errors import CountfitError

CLEAN = """site,kind,x,ok,y
s1,None,0.5,TRUE,3
s2,Some,1.25,FALSE,0
s3,None,2.0,TRUE,12
s4,Many,-3.5,FALSE,7
s5,Some,4.75,TRUE,1
s6,Many,6.0,TRUE,9
"""
EXPECTED = pd.DataFrame(
    {
        "site": ["s1", "s2", "s3", "s4", "s5", "s6"],
        "kind": ["None", "Some", "None", "Many", "Some", "Many"],
        "x": [0.5, 1.25, 2.0, -3.5, 4.75, 6.0],
        "ok": [True, False, True, False, True, True],
        "y": [3, 0, 12, 7, 1, 9],
    }
)
HEADER, *LINES = CLEAN.splitlines()


def table(header, lines):
    return "\n".join([header, *lines]) + "\n"


def read_with_cells(path, **options):
    contents = read_file(path, Options.checked(**options), load_all=True)
    return contents.frame(), contents.cells()


def notes(frame):
    return " ".join(frame.attrs.get("notes", []))


@pytest.fixture(params=["small", "large"])
def write(request, tmp_path, monkeypatch):
    """Write a file. Each test also takes the route that large files do."""
    if request.param == "large":
        monkeypatch.setattr(delimited, "LARGE_BYTES", 0)
        monkeypatch.setattr(typed, "LARGE_BYTES", 0)

    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def workbook(tmp_path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "book.XLSX")
    return tmp_path / "book.XLSX"


SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
QUOTED = "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines())
FORMS = {
    "clean": (CLEAN, ""),
    "bom": ("\ufeff" + CLEAN, ""),
    "crlf": (CLEAN.replace("\n", "\r\n"), ""),
    "cr": (CLEAN.replace("\n", "\r"), ""),
    "tabs": (CLEAN.replace(",", "\t"), ""),
    "aligned": (CLEAN.replace(",", "   "), ""),
    "padded": (CLEAN.replace(",", " , "), ""),
    "quoted": (QUOTED, ""),
    "quoted and padded": (QUOTED.replace(",", ", "), ""),
    "trailing separator": (CLEAN.replace("\n", ",\n"), ""),
    "trailing separator in data": (table(HEADER, [line + "," for line in LINES]), ""),
    "blank end": (CLEAN + ",,,,\n\n", ""),
    "gzip": (gzip.compress(CLEAN.encode(), mtime=0), ""),
    "decimal commas": (SEMICOLONS, "decimal marks"),
    "excel hint": ("sep=;\n" + SEMICOLONS, "decimal marks"),
    "write.csv": (table('"",' + HEADER, [f'"{i + 1}",{line}' for i, line in enumerate(LINES)]), "row names"),
    "write.table": (
        table(HEADER, [f'"{i + 1}",{x}' for i, x in enumerate(LINES)]).replace(",", " "),
        "row names",
    ),
    "titles": ("Survey, spring 2024\nExported:,2024-05-01\n\n" + CLEAN, "Skipped 2 rows above the header"),
    "title is a name": ("y\n" + CLEAN, "Skipped 1 row above"),
    "groups": ("Where,Where,What,What,What\n" + CLEAN, "Skipped 1 row above"),
    "empty rows": (CLEAN.replace("s3", "\n,,,,\ns3"), "Skipped 2 empty rows"),
    "line of spaces": (CLEAN.replace("s3", "  \ns3"), "Skipped 1 empty row"),
    "footnote": (CLEAN + "\nCounted by the field team,,,,\n", "below the table"),
    "source": (CLEAN + "Source: survey\n", "below the table"),
    "totals": (CLEAN + "Total,,,,32\n", "Skipped the totals in row 7 "),
    "totals on top": (table(HEADER, ["All sites,,,,32", *LINES]), "Skipped the totals in row 1 "),
    "totals and mean": (CLEAN + "Total,,11,,32\nMean,,1.83,,5.33\n", "rows 7 and 8"),
    "totals without label": (CLEAN + ",,,,32\n", "sums of the rest"),
    "label among numbers": (CLEAN + ",,Total,,32\n", "labelled 'Total'"),
    "subtotals": (
        table(HEADER, [*LINES[:3], "Subtotal,,,,15", *LINES[3:], "Subtotal,,,,17"]),
        "rows 4 and 8",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms_give_the_clean_frame(write, form):
    content, note = FORMS[form]
    path = write(content, "DATA.TXT")
    frame = read(path)
    assert_frame_equal(frame, EXPECTED, check_index_type=True)
    assert note in notes(frame) if note else frame.attrs == {}
    assert_frame_equal(read(path, columns=["y", "x"]), EXPECTED[["x", "y"]])
    assert_frame_equal(read(path, expect=["y"]), EXPECTED)


@pytest.mark.parametrize("name", ["ships", "quine", "fishing", "medpar", "hair_eye", "salamanders"])
def test_real_data_agree_with_pandas_and_need_no_notes(name):
    path = files("countfit") / "datasets" / f"{name}.csv"
    frame = read(path)
    assert_frame_equal(frame, pd.read_csv(path))
    assert frame.attrs == {}


def test_standard_input(monkeypatch):
    for content in (CLEAN.encode(), EXPECTED.to_parquet()):
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(content)))
        assert_frame_equal(read("-"), EXPECTED)


def test_a_file_of_many_blocks(write):
    path = write("x,y,note\n" + "1,2,plain\n" * 150_000 + '2.5,3,"two\nlines"\n' + "1,2,plain\n")
    frame = read(path, columns=["x", "y"])
    assert (len(frame), frame.x.sum(), frame.y.sum()) == (150_002, 150_003.5, 300_005)


def test_na_is_missing_unless_told_otherwise(write):
    path = write("region,y,ok\nNA,1,TRUE\nEU,NA,NA\nNone,n/a,FALSE\nEU,-99,TRUE\n")
    frame = read(path)
    assert frame.region.isna().tolist() == [True, False, False, False]
    np.testing.assert_array_equal(frame.y, [1, np.nan, np.nan, -99])
    assert frame.ok.dtype == "boolean"
    assert "'NA' in 1 row of 'region' as missing" in notes(frame)
    assert "'n/a' in 'y' as missing" in notes(frame)
    frame = read(path, missing=["-99.0"])
    assert frame.region.tolist() == ["NA", "EU", "None", "EU"]
    assert frame.y.count() == 1
    assert "as a level" in notes(frame)


def test_a_row_with_gaps_is_not_an_empty_row(write):
    frame = read(write("id,x,y\na,1,2\nb,,\nc,3,4\nNew York,,\n"), columns=["x", "y"])
    np.testing.assert_array_equal(frame.y, [2, np.nan, 4, np.nan])


def test_stray_cells_and_long_identifiers_stay_text(write):
    frame = read(write("x,id,y\n1,12345678901234567890,2\ntwo,12345678901234567891,3\n"))
    assert frame.x.tolist() == ["1", "two"]
    assert frame.id.nunique() == 2


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1,234.5", "12"], {}, [1234.5, 12]),
        (["1.234,5", "12"], {}, [1234.5, 12]),
        (["1,234,567", "1,234"], {}, [1234567, 1234]),
        (["1\u00a0234", "−12"], {}, [1234, -12]),
        (["0,804", "1,095"], {}, [0.804, 1.095]),
        (["1,095", "12"], {"thousands": ","}, [1095, 12]),
        (["1,095", "12"], {"decimal": ","}, [1.095, 12]),
        (["1.095", "12"], {"thousands": "."}, [1095, 12]),
        (["1.095", "12"], {"decimal": "."}, [1.095, 12]),
    ],
)
def test_number_styles(write, cells, options, values):
    assert read(write(table("x;y", [f"{cell};1" for cell in cells])), **options).x.tolist() == values


@pytest.mark.parametrize(
    "content", ['x,y\n12,1\n"1,095",2\n', "x;y\n12;1\n1.095;2\n", "x\ty\n12\t0,5\n1.095\t2\n"]
)
def test_ambiguous_numbers_block_only_those_who_need_them(write, content):
    path = write(content)
    with pytest.raises(CountfitError, match=r"'x' has '1.095' in row 2 .*`thousands`.*`decimal`"):
        read(path, columns=["x", "y"])
    frame = read(path, expect=["y"])
    assert frame.x[0] == "12"
    assert "two ways" in notes(frame)


def test_totals_that_do_not_add_up_are_kept_with_a_note(write):
    frame = read(write(CLEAN + "Total,,,,30\n"), columns=["y"])
    assert len(frame) == 7
    assert "'Total' in row 7 (counting data rows from 1) may hold totals" in notes(frame)


@pytest.mark.parametrize(
    "content",
    [
        "firm,y\nBP,4\nEni,9\nExxon,3\nShell,6\nRepsol,2\nTotal,7\n",
        "hip,dose,y\npartial,1,1\npartial,2,2\ntotal,1,3\ntotal,2,0\n",
        "x,y\n1,1\n2,2\n3,3\n",
        "site,y\na,0\nb,0\nc,0\nTotal,0\n",
    ],
)
def test_no_false_alarm_about_totals(write, content):
    frame = read(write(content))
    assert (len(frame), frame.attrs) == (content.count("\n") - 1, {})


def test_names(write):
    path = write("x,x,Visits \n1,2,3\n4,5,6\n")
    assert list(read(path)) == ["x_1", "x_2", "Visits"]
    assert "share the name 'x'" in notes(read(path))
    frame = read(path, columns=["visits"])
    assert frame.visits.tolist() == [3, 6]
    assert "Took column 'Visits'" in notes(frame)


def test_short_rows_are_noted(write):
    frame = read(write("a,b,c\n1,2,3\n4,5\n6,7,8\n"), columns=["a"])
    assert frame.a.tolist() == [1, 4, 6]
    assert "fewer cells than column names in row 2 " in notes(frame)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN, {"columns": ["y", "kinds"]}, "no column 'kinds'.*Did you mean 'kind'"),
        ("Title\n\n" + CLEAN, {"expect": ["sites"]}, "Did you mean 'site'"),
        ("x,x,y\n1,2,3\n", {"columns": ["x"]}, "Columns 1 and 2 .* share the name 'x'"),
        ("", {}, "is empty"),
        ("\ufeff", {}, "is empty"),
        (" \n\n", {}, "is empty"),
        ("x,y\n", {}, "no rows of data"),
        ("x,y\n,\n\n", {"columns": ["y"]}, "no rows of data"),
        ("1,2\n3,4\n", {}, "no column names"),
        (CLEAN.replace("Many", "Many, big"), {}, "Line 5 .* has 6 cells, but the header has 5"),
        ('y,t\n1,a\n2,"b\n3,c\n4,d\n', {"columns": ["y"]}, "quote on line 3 "),
        ('y,t\n1,a\n2,"b\n3,"c\n4,d\n', {"columns": ["y"]}, "quote on line 3 "),
        ("t,y\nMálaga,1\n".encode("cp1252"), {}, "`encoding` option"),
        (CLEAN.encode("utf-16-le"), {}, "`encoding` option"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:40], {}, "Cannot read"),
        (b"PK\x03\x04 broken", {}, "as a workbook"),
        (b"PAR1\x15 broken", {}, "as a Parquet file"),
        (b"<stata_dta> broken", {}, "as a Stata file"),
        (CLEAN, {"encoding": "klingon"}, "not known"),
        (CLEAN, {"sheet": "a"}, "not a workbook"),
        (CLEAN, {"separator": "::"}, "one character"),
        (CLEAN, {"decimal": ",", "thousands": ","}, "cannot both"),
    ],
)
def test_errors(write, content, options, message):
    with pytest.raises(CountfitError, match=message):
        read(write(content), **options)


def test_bad_paths(tmp_path):
    with pytest.raises(CountfitError, match="no file"):
        read(tmp_path / "absent.csv")
    with pytest.raises(CountfitError, match="is a folder"):
        read(tmp_path)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding(write, encoding):
    assert read(write("año,y\nMálaga,1\n".encode(encoding)), encoding=encoding)["año"].tolist() == ["Málaga"]


def test_cells_come_back_untouched_and_row_for_row(write):
    frame, cells = read_with_cells(
        write("Title\nid,x,note\n007,1.50,NA\n\n008,,=1+1\n009,2,\n"), columns=["x"]
    )
    np.testing.assert_array_equal(frame, [[1.5], [np.nan], [2]])
    assert cells.to_dict("list") == {
        "id": ["007", "008", "009"],
        "x": ["1.50", "", "2"],
        "note": ["NA", "=1+1", ""],
    }


def test_workbook_with_a_cover_sheet_a_title_and_totals(tmp_path):
    rows = [["Survey"], [], list(EXPECTED), *EXPECTED.to_numpy().tolist(), ["Total", None, None, None, 32]]
    path = workbook(tmp_path, About=[["Read this first"]], Counts=rows)
    for options in ({}, {"expect": ["y"]}, {"sheet": "Counts"}, {"sheet": 2}):
        assert_frame_equal(read(path, **options), EXPECTED)
    assert "Read sheet 'Counts', not 'About'" in notes(read(path))
    with pytest.raises(CountfitError, match="Did you mean 'Counts'"):
        read(path, sheet="Count")


def test_workbook_cells(tmp_path):
    day = datetime.date(2024, 1, 5)
    rows = [
        ["id", "tiny", "true", "typed", "day", "failed"],
        ["007", 1 / 3, 1.095, "1.095", day, 1],
        ["008", 2e-12, 12, "12", day, "#DIV/0!"],
    ]
    path = workbook(tmp_path, Sheet=rows)
    frame, cells = read_with_cells(path, decimal=",")
    assert frame.tiny.tolist() == [1 / 3, 2e-12]
    assert (frame.true[0], frame.typed[0]) == (1.095, 1095)
    assert frame.failed.tolist() == ["1", "#ERROR"]
    assert (cells.id[0], cells.day[0]) == ("007", "2024-01-05")
    with pytest.raises(CountfitError, match="two ways"):
        read(path, columns=["typed"])


def test_parquet_keeps_types_and_loses_totals(write):
    data = EXPECTED.assign(kind=pd.Categorical(EXPECTED.kind, ["None", "Some", "Many"]))
    stored = data.assign(x=[Decimal(str(x)) for x in data.x]).set_axis([9, 3, 5, 1, 2, 7])
    path = write(stored.to_parquet(), "data.PARQUET")
    assert_frame_equal(read(path), data)
    assert read_with_cells(path, columns=["y"])[1].kind.tolist() == EXPECTED.kind.tolist()
    summed = pd.concat([EXPECTED[["site", "y"]], pd.DataFrame({"site": ["Total"], "y": [32]})])
    assert_frame_equal(read(write(summed.to_parquet(), "sum.parquet"), columns=["y"]), EXPECTED[["y"]])


def test_stata_labels_make_factors_only_when_complete(tmp_path):
    data = pd.DataFrame({"arm": [2, 1, 2], "y": [0, 4, 2], "town": ["a", "", "b"]})
    labels = {"arm": {1: "placebo", 2: "drug"}, "y": {0: "none"}}
    data.to_stata(tmp_path / "d.dta", write_index=False, value_labels=labels)
    frame = read(tmp_path / "d.dta")
    assert frame.arm.tolist() == ["drug", "placebo", "drug"]
    assert list(frame.arm.cat.categories) == ["placebo", "drug"]
    assert frame.y.tolist() == [0, 4, 2]
    assert frame.town.isna().tolist() == [False, True, False]
    assert "Read 'y' as numbers" in notes(frame)


def test_output_is_complete_or_untouched(tmp_path):
    path = tmp_path / "out.csv"
    with atomic_path(path) as draft:
        draft.write_text("old")
        assert draft.suffix == ".csv" and not path.exists()
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent/out.csv", "no folder"), (".", "is a folder"), ("in.csv", "one of the inputs")],
)
def test_output_refusals(tmp_path, name, message):
    source = tmp_path / "in.csv"
    source.write_text(CLEAN)
    with pytest.raises(CountfitError, match=message), atomic_path(tmp_path / name, inputs=["-", source]):
        pass
