"""Time each step of a default analysis at two sizes, to see that its cost grows no faster than the rows."""

import argparse
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import countfit as cf
from benchmarks.measure import duration, print_machine, print_table, progress, timed
from benchmarks.workloads import WORKLOADS, workload

STEPS = {
    "print": lambda m, data, folder: str(m),
    "anova": lambda m, data, folder: m.anova(),
    "margins": lambda m, data, folder: m.marginal_effects(),
    "check": lambda m, data, folder: m.check(),
    "predictions": lambda m, data, folder: m.predictions(data),
    "validate": lambda m, data, folder: m.validate(data).scores,
    "table": lambda m, data, folder: str(cf.table(m)),
    "save": lambda m, data, folder: m.save(folder / "model.json"),
}


def seconds_of_steps(w):
    """Steps run in order on one fit, so each has what the earlier ones worked out."""
    options = {name: w.options[name] for name in w.options.keys() & {"exposure", "inflation"}}
    seconds, m = timed(lambda: cf.fit(w.formula, w.data, **options))
    with TemporaryDirectory() as folder:
        return [seconds, *(timed(step, m, w.data, Path(folder))[0] for step in STEPS.values())]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=WORKLOADS, help="workloads")
    parser.add_argument("--seed", type=int, default=0, help="the number of the shape")
    args = parser.parse_args()

    warnings.simplefilter("ignore")
    seconds_of_steps(workload("tiny"))  # imports are no part of a step
    rows = []
    for name in args.names:
        w = workload(name, args.seed)
        small, large = map(seconds_of_steps, (workload(name, args.seed, 0.1), w))
        cells = [
            f"{duration(after)} ({after / before:.0f}×)" for before, after in zip(small, large, strict=True)
        ]
        rows.append([name, f"{len(w.data):,}", *cells])
        progress("  ".join(rows[-1]))
    print_machine("countfit", "numpy")
    print("In brackets is the multiple of the time for a tenth of the rows.\n")
    print_table(["Workload", "Rows", "fit", *STEPS], rows)


if __name__ == "__main__":
    main()
