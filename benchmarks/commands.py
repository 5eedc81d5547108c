"""Time the `countfit` command as a whole process, against statsmodels scripts that do the same."""

import argparse
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import inputs
from benchmarks.measure import duration, failure, print_machine, print_table, progress, timed, verdict

COUNTFIT = str(Path(sys.executable).with_name("countfit"))
TARGETS = {200: 0.6, 1_000_000: 0.2}  # by rows: the largest share of the faster script's time

# The script that most people write, and the same with the faster reader and solver.
SCRIPTS = {
    "statsmodels glm": """
import sys, pandas as pd, statsmodels.api as sm, statsmodels.formula.api as smf
print(smf.glm(sys.argv[2], pd.read_csv(sys.argv[1]), family=sm.families.Poisson()).fit().summary())
""",
    "statsmodels poisson, Arrow reader": """
import sys, pandas as pd, statsmodels.formula.api as smf
print(smf.poisson(sys.argv[2], pd.read_csv(sys.argv[1], engine="pyarrow")).fit().summary())
""",
}

MODEL = ["data.csv", inputs.MAIN]
FIT = {"fit": [COUNTFIT, "fit", *MODEL, "--family", "poisson"]}
OTHERS = {
    "--help": [COUNTFIT, "--help"],
    "check": [COUNTFIT, "check", *MODEL],
    "compare": [COUNTFIT, "compare", *MODEL],
    "report": [COUNTFIT, "report", *MODEL, "--output", "report.html"],
    "fit --save": [COUNTFIT, "fit", *MODEL, "--save", "model.json"],
    "predict": [COUNTFIT, "predict", "model.json", "data.csv", "--output", "out.csv"],
    "simulate": [COUNTFIT, "simulate", "model.json", "data.csv", "--output", "out.csv"],
    "validate": [COUNTFIT, "validate", "model.json", "data.csv"],
    "cross-validate": [COUNTFIT, "cross-validate", *MODEL],
    "table": [COUNTFIT, "table", *MODEL, "y ~ x0 + region", "--output", "table.docx"],
    "test": [COUNTFIT, "test", *MODEL],
    "means": [COUNTFIT, "means", *MODEL, "region", "--by", "plan"],
    "effects": [COUNTFIT, "effects", *MODEL],
    "rate-table": [COUNTFIT, "rate-table", *MODEL],
    "plot": [COUNTFIT, "plot", *MODEL, "--kind", "effects", "--output", "effects.png"],
    "fit, random term": [COUNTFIT, "fit", "data.csv", f"{inputs.MAIN} + (1 | site)"],
    "fit, absorbed": [COUNTFIT, "fit", "data.csv", f"{inputs.MAIN} | site"],
    "smooths": [COUNTFIT, "smooths", "data.csv", "y ~ s(x0) + x1 + region"],
}


def run(command, folder):
    # Users have cached bytecode, and imports take far longer without it.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr.strip().rpartition("\n")[2])


def take_turns(commands, folder, repeats):
    """Median seconds by name, and the failures. A first turn fills the caches and is not counted."""
    times, failures = {name: [] for name in commands}, {}
    for _ in range(repeats + 1):
        for name, command in commands.items():
            if name in failures or max(times[name], default=0) > 10:  # slow commands run once
                continue
            try:
                times[name].append(timed(run, command, folder)[0])
            except (OSError, RuntimeError) as error:
                failures[name] = failure(error)
    return {name: median(t[1:] or t) for name, t in times.items() if name not in failures}, failures


def table_rows(rows, commands, repeats):
    with TemporaryDirectory() as folder:
        inputs.make("text", rows).to_csv(Path(folder) / "data.csv", index=False)
        times, failures = take_turns(commands, folder, repeats)
    fastest = min(SCRIPTS.keys() & times.keys(), key=times.get, default=None)
    for name in commands:
        row = [f"{rows:,}", name if name in SCRIPTS else f"countfit {name}"]
        row.append(failures.get(name) or duration(times[name]))
        if name in SCRIPTS and name in times and "fit" in times:
            share = times["fit"] / times[name]
            row.append(f"{share:.2f}")
            if name == fastest and rows in TARGETS:
                row.append(verdict(f"at most {TARGETS[rows]}", share <= TARGETS[rows]))
        progress("  ".join(row))
        yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=list(TARGETS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--fit-only", action="store_true", help="leave out the other commands")
    args = parser.parse_args()

    scripts = {name: [sys.executable, "-c", script, *MODEL] for name, script in SCRIPTS.items()}
    if not find_spec("statsmodels"):
        print("Skipped, not installed: statsmodels.\n")
        scripts = {}
    commands = FIT | scripts | ({} if args.fit_only else OTHERS)
    table = [row for rows in args.rows for row in table_rows(rows, commands, args.repeats)]
    print_machine("countfit", "pandas", "statsmodels")
    print_table(["Rows", "Process", "Time", "countfit fit / script", "Target"], table)


if __name__ == "__main__":
    main()
