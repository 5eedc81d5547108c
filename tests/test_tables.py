"""Tables for papers in each format, and the commands that hand tables over."""

import html
import json
import re
from dataclasses import dataclass

import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from cases import load_cases

import countfit as cf
from countfit.cli import main

R = {case["id"]: case["expect"] for case in load_cases("reference/cases.json")}["ships_offset"]
SHIPS = ["ships.csv", "incidents ~ ship + year + period", "--exposure", "service", "--family", "poisson"]
AWKWARD = r"=1+1 <b>&50% $x_1$ [a] \input{x} | *"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("ships", "salamanders"):
        cf.datasets.load(name).to_csv(f"{name}.csv", index=False)


@pytest.fixture
def m():
    return cf.fit(SHIPS[1], cf.read("ships.csv"), exposure="service", family="poisson")


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        assert main(list(arguments)) == status, capsys.readouterr().err
        return capsys.readouterr()

    return run


def test_cells_are_the_numbers_of_r(m):
    estimate, error = R["coef"]["ship[T.B]"], R["se"]["ship[T.B]"]
    cells = cf.table(m, cf.load(m.save("m.json")), scale="coefficient", uncertainty="se", stars=True).frame()
    place = list(cells.index).index("ship: B")
    assert cells.iloc[place : place + 2].to_numpy().tolist() == [
        [f"{estimate:.3f}**"] * 2,
        [f"({error:.3f})"] * 2,
    ]
    assert list(cells.loc["AIC"]) == [f"{R['aic']:.1f}"] * 2
    cells = cf.table(m, terms="ship").frame()
    assert list(cells["Rate ratio"][:2]) == ["reference", f"{np.exp(estimate):.3f}"]
    assert "year: y65" not in cells.index


def test_rows_describe_each_kind_of_model():
    d = cf.read("salamanders.csv")
    mixed = cf.fit("count ~ DOP + (1 | site)", d, family="poisson")
    others = [
        cf.fit("count ~ DOP | site", d),
        cf.fit("count ~ DOP + s(cover)", d, hurdle="~ mined", family="poisson"),
    ]
    table = cf.table(mixed, *others)
    cells = table.frame()
    assert list(cells.index).count("DOP") == 1 and all(cells.loc["DOP"])
    assert list(cells.loc["Fixed effects: site"]) == ["no", "yes (22)", "no"]
    assert list(cells.loc["Clustered by"]) == ["", "site", ""]
    assert float(cells.loc["SD of intercept, by site", "(1)"]) == pytest.approx(mixed.group_sd, abs=0.005)
    assert any(name.startswith("Smooth") for name in cells.index)
    for words in ("odds ratios in the zero part", "AICs do not compare"):
        assert words in table.markdown()


def test_text_stays_text_in_every_format(m):
    table = cf.table(m, m, names=[AWKWARD, "b"], labels={"ship": AWKWARD}, caption=AWKWARD)
    cells = [["", AWKWARD, "b"], *table.frame().reset_index().to_numpy().tolist()]
    word = docx.Document(table.save("t.docx")).tables[0]
    assert [[cell.text.replace("−", "-") for cell in row.cells] for row in word.rows] == cells
    sheet = openpyxl.load_workbook(table.save("t.xlsx")).active
    assert {cell.data_type for row in sheet.rows for cell in row} == {"s", "n"}
    assert sheet["A1"].value == sheet["B2"].value == AWKWARD
    assert sheet["B3"].value == pytest.approx(np.exp(R["coef"]["Intercept"]), rel=0.005)
    page = table.save("t.html").read_text()
    assert "<b>" not in page and f"{AWKWARD}: B" in html.unescape(re.sub("<.*?>", "", page))
    lines = [line for line in table.save("t.md").read_text().splitlines() if line.startswith("|")]
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in lines} == {4}
    escaped = (
        r"=1+1 \textless{}b\textgreater{}\&50\% \$x\_1\$ {[}a{]} \textbackslash{}input\{x\} \textbar{} {*}"
    )
    assert rf"\caption{{{escaped}}}" in table.save("t.tex").read_text() and r"\input" not in table.latex()


def test_mistakes(m):
    for options, words in [
        ({"terms": ["shp"]}, "Did you mean 'ship'"),
        ({"names": ["a", "b"]}, "one for each"),
        ({"scale": "log"}, "'ratio'"),
    ]:
        with pytest.raises(cf.CountfitError, match=words):
            cf.table(m, **options)
    with pytest.raises(cf.CountfitError, match=r"Use \.tex"):
        cf.table(m).save("t.pdf")


def test_table_and_rate_table_commands(run, m):
    assert run("table", *SHIPS, "--stars").out == f"{cf.table(m, stars=True)}\n"
    run("table", str(m.save("m.json")), "m.json", "--names", "a", "b", "-o", "t.md")
    with open("t.md") as file:
        assert file.read() == cf.table(m, m, names=["a", "b"]).markdown()
    run("rate-table", *SHIPS, "--base", "exposure", "-o", "r.xlsx")
    sheets, expected = pd.read_excel("r.xlsx", None), m.rate_table("exposure")
    assert list(sheets) == ["Table", "Notes"] and list(sheets["Table"])[:2] == ["factor", "level"]
    assert sheets["Table"][list(expected)].to_numpy() == pytest.approx(expected.to_numpy())
    rows = json.loads(run("rate-table", *SHIPS, "--base", "ship=B", "--json").out)["table"]
    assert rows[1]["estimate"] == pytest.approx(np.exp(-R["coef"]["ship[T.B]"]))


def test_predict_and_validate_commands(run, m, tmp_path):
    m.save("m.json")
    (tmp_path / "new.csv").write_text(
        "id,ship,year,period,service,incidents\n007,A,y60,p60,900,1\n=1+1,Z,y60,p60,500,2\n"
    )
    assert "--unseen 'average'" in run("predict", "m.json", "new.csv", status=1).err
    assert (
        "1 row has a level" in run("predict", "m.json", "new.csv", "--unseen", "missing", "-o", "p.xlsx").err
    )
    rows = list(openpyxl.load_workbook("p.xlsx", data_only=True)["Table"].values)
    assert [(row[0], row[6]) for row in rows[1:]] == [
        ("007", pytest.approx(900 * np.exp(R["coef"]["Intercept"]))),
        ("=1+1", None),
    ]
    assert "1 row has a level" in run("validate", "m.json", "new.csv", "--unseen", "average").out
    found = json.loads(
        run("validate", "m.json", "ships.csv", "--by", "ship", "--plot", "v.png", "--json").out
    )
    assert found["scores"]["log_score"] == pytest.approx(R["loglik"] / 34)
    assert len(found["table"]) == 5 and (tmp_path / "v.png").read_bytes().startswith(b"\x89PNG")
    rows = json.loads(run("cross-validate", *SHIPS, "--folds", "3", "--json").out)["table"]
    assert rows[0]["deviance"] == pytest.approx(cf.cross_validate(m, folds=3)["deviance"].item())


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (["--cluster", "site", "--cluster", "spp"], {"cluster": ["site", "spp"]}),
        (["--cluster", "site^spp"], {"cluster": "site^spp"}),
        (
            ["--time", "DOP", "--se", "newey-west", "--lags", "2"],
            {"time": "DOP", "se": "newey-west", "lags": 2},
        ),
        (["--phi", "2"], {"family": cf.families.GenPois(phi=2.0)}),
    ],
)
def test_options_reach_the_library(run, flags, options):
    expected = cf.fit("count ~ mined", cf.read("salamanders.csv"), **options)
    assert run("fit", "salamanders.csv", "count ~ mined", *flags).out == f"{expected}\n"


def test_a_new_family_needs_no_change_to_the_command(run, monkeypatch):
    @dataclass(frozen=True)
    class Wide(cf.families.Gaussian):
        width: float | None = None
        name, parameter = "wide", "width"

        def draw(self, eta, rng):
            return eta[0] + self.width

    monkeypatch.setitem(cf.families.FAMILIES, "wide", Wide)
    out = run("simulate", "y ~ 1", "--coefficients", "1", "--family", "wide", "--width", "6", "--n", "2").out
    assert out.split() == ["y", "7", "7"]


def test_a_folder_is_loaded_when_dask_cannot_fit_the_model(run, tmp_path):
    d = cf.read("salamanders.csv")
    d.to_parquet("parts", partition_cols=["mined"], index=False)
    out, remarks = run("fit", "parts", "count ~ DOP + (1 | site)", "--json")
    assert "loaded into" in remarks
    assert json.loads(out)["loglik"] == pytest.approx(cf.fit("count ~ DOP + (1 | site)", d).loglik)
