"""The command, as a user runs it."""

import io
import json
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from cases import load_cases

import countfit as cf
from countfit.cli import main, terminal
from countfit.cli.parser import COMMANDS

SHIPS = ["ships.csv", "incidents ~ ship + year + period", "--exposure", "service", "--family", "poisson"]
QUINE = ["quine.csv", "Days ~ Eth + Age"]
R = {case["id"]: case["expect"] for case in load_cases("reference/cases.json")}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    for name in ("ships", "quine"):
        cf.datasets.load(name).to_csv(f"{name}.csv", index=False)
    return tmp_path


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        """Standard output, or for a failure standard error."""
        assert main(list(arguments)) == status, capsys.readouterr().err
        out, run.remarks = capsys.readouterr()
        assert not (status and out)
        return run.remarks if status else out

    return run


def test_advice_on_at_is_in_the_form_that_the_command_takes(run):
    arguments = ["means", "ships.csv", "incidents ~ ship + service", "service"]
    assert "as in --at service=1 service=2." in run(*arguments, status=1)
    assert "estimate" in run(*arguments, "--at", "service=1", "service=2")


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def table(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


def ships_fit():
    return cf.fit(SHIPS[1], cf.read("ships.csv"), exposure="service", family="poisson")


def assert_is_r(text):
    found, expect = strict(text), R["ships_offset"]
    assert (found["family"], found["nobs"]) == ("poisson", 34)
    for ours, theirs in (("estimate", "coef"), ("se", "se")):
        assert {row["term"]: row[ours] for row in found["coefficients"]} == pytest.approx(
            expect[theirs], 1e-6
        )
    assert found["aic"] == pytest.approx(expect["aic"])


def test_fit_prints_what_the_library_prints(run):
    assert run("fit", *SHIPS) == f"{ships_fit()}\n"
    assert run("fit", *SHIPS, "--summary") == f"{ships_fit().summary()}\n"
    assert_is_r(run("fit", *SHIPS, "--json"))


def test_json_has_no_nan_or_infinity(run, folder):
    (folder / "d.csv").write_text("y,g,x,z\n0,b,1,2\n0,b,2,4\n2,a,1,2\n3,a,2,4\n1,a,4,8\n")
    rows = strict(run("fit", "d.csv", "y ~ .", "--family", "poisson", "--json"))["coefficients"]
    assert [rows[1]["estimate"], rows[3]["estimate"]] == ["-inf", None]


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (["--theta", "2"], {"family": cf.NegBin(theta=2)}),
        (["--inflation", "~ Sex", "--family", "negbin"], {"inflation": "~ Sex", "family": "negbin"}),
        (["--dispersion", "~ Lrn", "--se", "hc0"], {"dispersion": "~ Lrn", "se": "hc0"}),
        (["--cluster", "Sex", "--link", "sqrt"], {"cluster": "Sex", "link": "sqrt"}),
    ],
)
def test_options_reach_the_library(run, flags, options):
    assert run("fit", *QUINE, *flags) == f"{cf.fit(QUINE[1], cf.read('quine.csv'), **options)}\n"


def test_reading_options_and_standard_input(run, monkeypatch):
    text = cf.read("ships.csv").assign(owner="Søren").to_csv(index=False, sep=";", decimal=",")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(f"Wave damage\n{text}".encode("cp1252"))))
    assert_is_r(run("fit", "-", *SHIPS[1:], "--encoding", "cp1252", "--json"))


def test_check(run):
    checks = strict(run("check", *QUINE, "--family", "poisson", "--json"))["checks"]
    expected = cf.fit(QUINE[1], cf.read("quine.csv"), family="poisson").check()
    assert {name: check["reading"] for name, check in checks.items()} == {
        name: check.reading for name, check in expected.items()
    }
    assert checks["dispersion"]["fired"] is True
    assert str(expected) in run("check", *QUINE, "--family", "poisson")


def test_compare(run):
    formula = "Days ~ Eth * Age + Sex + Lrn"
    models = {row["model"]: row for row in strict(run("compare", "quine.csv", formula, "--json"))["models"]}
    assert models["negbin"]["aic"] == pytest.approx(R["quine_negbin"]["aic"])
    assert models["quasipoisson"]["aic"] is None
    for formulas in ([formula], ["Days ~ Eth", formula, "--family", "negbin"]):
        text = run("compare", "quine.csv", *formulas)
        assert f"{R['quine_negbin']['aic']:,.1f}" in text
        assert max(map(len, text.splitlines())) <= 80


def test_report(run, folder):
    run("report", *SHIPS, "--output", "ships.html")
    page = (folder / "ships.html").read_text(encoding="utf-8")
    assert "Poisson regression" in page and "ships.csv" in page
    assert "one of the inputs" in run("report", *SHIPS, "--output", "ships.csv", status=1)


def test_predict_keeps_rows_and_cells(run, folder):
    run("fit", *SHIPS, "--save", "m.json")
    (folder / "new.csv").write_text(
        "id,se,ship,year,period,service,=note\n"
        '007,1.50,E,y70,p75,1000,=1+1\n008,-2,A,y60,p60,,"@a, b"\n009,+3e2,A,y60,p60,10,-x\n'
    )
    out = table(run("predict", "m.json", "new.csv", "--counts", "0"), dtype={"id": str, "se": str})
    assert "No result for 1 row" in run.remarks
    assert [list(out["id"]), list(out["se"])] == [["007", "008", "009"], ["1.50", "-2", "+3e2"]]
    assert list(out["'=note"]) == ["'=1+1", "'@a, b", "'-x"]
    coef = R["ships_offset"]["coef"]
    first = coef["Intercept"] + coef["ship[T.E]"] + coef["year[T.y70]"] + coef["period[T.p75]"]
    means = np.exp([first, np.nan, coef["Intercept"]]) * [1000, 1, 10]
    assert list(out["predicted_estimate"]) == pytest.approx(means, nan_ok=True)
    assert list(out["predicted_p_0"]) == pytest.approx(np.exp(-means), nan_ok=True)


@pytest.mark.parametrize(
    ("name", "read"),
    [("o.csv", cf.read), ("o.TSV", cf.read), ("o.parquet", pd.read_parquet), ("o.json", pd.read_json)],
)
def test_predict_formats(run, name, read):
    ships_fit().save("m.json")
    assert not run("predict", "m.json", "ships.csv", "--scale", "rate", "--level", "0.8", "--output", name)
    expected = ships_fit().predictions(scale="rate", level=0.8)
    assert read(name)[list(expected)].to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-12)


def test_levels_that_look_like_numbers(run, folder):
    data = {"y": [1, 3, 5, 7, 2, 2], "g": pd.Categorical(["01", "01", "02", "02", "A", "A"])}
    cf.fit("y ~ g", data, family="poisson").save("m.json")
    (folder / "new.csv").write_text("g\n02\n01\n")
    assert list(table(run("predict", "m.json", "new.csv"))["estimate"]) == pytest.approx([6, 2])


def test_predict_says_how_groups_are_treated(run):
    run("fit", "quine.csv", "Days ~ Eth + (1 | Age)", "--family", "poisson", "--save", "m.json")
    out = table(run("predict", "m.json", "quine.csv", "--counts", "0", "--groups", "average"))
    assert out["estimate"].nunique() == 2
    assert "Predictions are averaged over groups." in run.remarks


def test_a_failure_leaves_files_as_they_were(run, folder):
    ships_fit().save("m.json")
    (folder / "new.csv").write_text("ship,year,period,service\nZ,y60,p60,1\n")
    (folder / "old.csv").write_text("old")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert "'Z'" in run("predict", "m.json", "new.csv", "-o", "old.csv", status=1)
    assert "one of the inputs" in run("predict", "m.json", "ships.csv", "-o", "m.json", status=1)
    assert "one of the inputs" in run("fit", *SHIPS, "--save", "./ships.csv", status=1)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_simulate(run):
    ships_fit().save("m.json")
    drawn = table(run("simulate", "m.json", "ships.csv", "--n", "2", "--seed", "3"))
    assert (drawn[["sim_1", "sim_2"]] == ships_fit().simulate(2, 3, cf.read("ships.csv"))).all(axis=None)
    flags = ["--design", "x=0:1", "g=a,b", "t=2", "--exposure", "t", "--family", "negbin", "--theta", "2"]
    drawn = table(run("simulate", "y ~ x + g", "--coefficients", "x=-1", "g[T.b]=2", *flags, "--n", "40"))
    design, options = (
        {"x": (0, 1), "g": ["a", "b"], "t": 2},
        {"family": "negbin", "theta": 2, "exposure": "t"},
    )
    expected = cf.simulate("y ~ x + g", {"x": -1, "g[T.b]": 2}, design=design, n=40, **options)
    assert list(drawn["y"]) == list(expected["y"])
    drawn = table(run("simulate", "y ~ Eth", "quine.csv", "--coefficients", "5", "-1"))
    assert list(drawn.groupby("Eth")["y"].mean()) == pytest.approx(np.exp([5, 4]), rel=0.05)


@pytest.fixture
def pieces(folder):
    ships = cf.read("ships.csv")
    for kind in ("csv", "parquet"):
        (folder / kind).mkdir()
        (folder / kind / "_SUCCESS").touch()
    for k, part in enumerate([ships[:10], ships[10:]]):
        (folder / f"csv/{k}.csv").write_text("Wave damage\n" + part.to_csv(index=False, sep=";", decimal=","))
        part.to_parquet(f"parquet/{k}.parquet", index=False)
    ships.to_parquet("by_year", partition_cols=["year"], index=False)


@pytest.mark.parametrize("source", ["csv", "parquet/*.parquet", "by_year"])
def test_several_files(run, pieces, source):
    assert_is_r(run("fit", source, *SHIPS[1:], "--json"))
    assert ("1.csv" in run.remarks) == (source == "csv")  # the title that was skipped


def test_predict_for_several_files(run, pieces):
    ships_fit().save("m.json")
    assert list(table(run("predict", "m.json", "csv"))["estimate"]) == pytest.approx(
        list(ships_fit().predict())
    )


def test_scheduler(run, pieces):
    from distributed import LocalCluster

    settings = {"n_workers": 1, "processes": False, "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **settings) as cluster:
        assert_is_r(
            run("fit", "csv", *SHIPS[1:], "--se", "model", "--json", "--scheduler", cluster.scheduler_address)
        )
        assert cluster.scheduler.n_tasks > 0


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 2, "COMMAND"),
        (["fit", *QUINE, "--famly", "negbin"], 2, "Did you mean '--family'?"),
        (["fit", "quine.csv", "Days", "~", "Eth"], 2, "in quotes"),
        (["fit", "absent.csv", "y ~ x"], 1, "no file 'absent.csv'"),
        (["fit", "*.parquet", "y ~ x"], 1, "no Parquet or CSV files"),
        (["fit", "quine.csv", "Days ~ Et"], 1, "Did you mean 'Eth'?"),
        (["fit", "quine.csv", "Days ~ `se=1`"], 1, "'se=1'"),
        (["fit", "quine.csv", "Days"], 1, "needs a response"),
        (["fit", "ships.csv", "rate ~ ship", "--family", "poisson"], 1, "--exposure, or use --family 'quasi"),
        (["fit", *QUINE, "--theta", "1", "--family", "poisson"], 1, "--theta belongs"),
        (["predict", "quine.csv", "quine.csv"], 1, "not a saved countfit model"),
        (["simulate", "y ~ x"], 1, "--coefficients"),
        (["simulate", "y ~ x", "--coefficients", "x=a"], 1, "'a' is not a number"),
        (["simulate", "y ~ x", "--coefficients", "x=1", "-o", "a.xls"], 1, "Use .csv"),
        (["simulate", "m.json", "quine.csv", "--theta", "2"], 1, "--theta is for"),
    ],
)
def test_mistakes_get_a_line_or_two(run, arguments, status, words):
    message = run(*arguments, status=status)
    assert words in message and len(message.splitlines()) <= 2


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help(run, command):
    text = run(*command.split(), "--help")
    assert f"examples:\n  countfit {command}" in text
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "pandas"}),
        (["fit", *SHIPS], {"matplotlib", "jinja2", "dask", "tqdm", "scipy.stats", "scipy.optimize"}),
    ],
)
def test_little_is_imported(arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "countfit", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "countfit.cli" in imported and not imported & unwanted


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_on_a_terminal(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(terminal, "PATIENCE", 0.0)
    with terminal.progress("Working"):
        time.sleep(0.2)
    assert ("Working... 0 s" in stream.getvalue()) == is_terminal
