"""Time countfit in turn with its peers, from a data frame to coefficients and standard errors."""

import argparse
import gc
import pickle
import time
import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import peers
from benchmarks.interpreter import Interpreter, r_packages
from benchmarks.measure import MB, duration, failure, print_machine, print_table, progress, timed, verdict
from benchmarks.workloads import workload

SLOW = 5.0  # seconds; a peer that takes longer runs once
TURN = 0.2  # seconds; a quicker fit is repeated to fill its turn
AGREEMENT = 0.02  # the largest gap in an estimate or its error, in standard errors


@dataclass(frozen=True)
class Plan:
    """Be `factor` times as fast as the fastest of `targets`. `rivals` also run; `others` only on request."""

    factor: float
    targets: str
    rivals: str = ""
    others: str = ""


STATSMODELS = "statsmodels statsmodels-glm"
FIXED_EFFECTS = Plan(2, "fereg", "", "pyfixest fixest")
PLANS = {
    "dense": Plan(4, "scikit-learn", "rustystats", f"glum {STATSMODELS} fixest"),
    "wide": Plan(3, "scikit-learn", "", f"glum rustystats {STATSMODELS} fixest"),
    "claims": Plan(12, "glum", "", f"scikit-learn rustystats {STATSMODELS} fixest"),
    "nb": Plan(20, "rustystats", "", "statsmodels fixest glmmTMB"),
    "zinb": Plan(25, "statsmodels", "", "pscl glmmTMB"),
    "compois": Plan(10, "glmmTMB"),
    "small": Plan(5, STATSMODELS, "rustystats", "scikit-learn glum fixest"),
    "small-nb": Plan(5, "statsmodels", "rustystats", "fixest glmmTMB"),
    **dict.fromkeys(["panel", "three-way", "gravity", "weak-panel"], FIXED_EFFECTS),
    "mixed": Plan(2, "glmm", "", "gpboost glmmTMB"),
    "tiny": Plan(2, "glmm", "", "gpboost glmmTMB"),
    "nested": Plan(10, "glmm", "", "gpboost glmmTMB"),
    "slopes": Plan(4, "glmm", "", "glmmTMB"),
    "crossed": Plan(3, "gpboost", "", "glmm glmmTMB"),
    "small-smooths": Plan(2, "mgcv"),
    "smooths": Plan(8, "mgcv"),
}


def choose(plan, requested):
    default = f"{plan.targets} {plan.rivals}".split()
    if requested is None:
        return default
    return [peer for peer in default + plan.others.split() if peer in requested or "all" in requested]


def python_runner(entry, w, warm_up):
    """Only numeric terms are compared: they depend on the whole fit, but not on how factors are coded."""
    entry(warm_up)()  # imports and just-in-time compilation are not part of a fit
    fit = entry(w)

    def run():
        seconds, tables = timed(fit)
        return seconds, np.array([[table[x] for x in w.numeric] for table in tables if table is not None])

    return run


def r_runner(package, w, stack, limit):
    path = Path(stack.enter_context(TemporaryDirectory())) / "data.csv"
    w.data.to_csv(path, index=False)
    r = stack.enter_context(Interpreter("R"))
    r.run(f"library({package}); data <- read_table('{path}', factors = TRUE)")
    code = f"answer <- as.matrix({peers.R[package](w)})[c({str(w.numeric)[1:-1]}), 1:2]"

    def run():
        seconds, answer = r.run(code, limit)
        return seconds, np.reshape(answer, (2, -1))

    return run


def take_turns(runners, repeats):
    """Each runner's median seconds and its answer, or its exception. Turns share out the machine's drift."""
    times, answers, errors = {name: [] for name in runners}, {}, {}
    for _ in range(repeats):
        for name, run in runners.items():
            if name in errors or (name != "countfit" and min(times[name], default=0) > SLOW):
                continue
            gc.collect()
            time.sleep(0.2)  # the last package's idle threads spin for a while
            end = time.perf_counter() + TURN
            try:
                while time.perf_counter() < end:
                    seconds, answers[name] = run()
                    times[name].append(seconds)
            except Exception as error:
                errors[name] = error
    return {name: (median(times[name]), answers[name]) for name in runners if name not in errors}, errors


def agreement(ours, theirs):
    gap = np.max(np.abs(ours[: len(theirs)] - theirs) / ours[1])
    return (f"{gap:.0e}" if gap <= AGREEMENT else f"**{gap:.2g}**") + (" (no errors)" * (len(theirs) == 1))


def race(name, w, args, installed):
    """As `take_turns`, for countfit and the workload's peers."""
    runners, skipped = {}, {}
    warm_up = workload(name, rows=min(len(w.data), 2_000))
    with ExitStack() as stack:
        for peer in ["countfit", *choose(PLANS[name], args.peers)]:
            try:
                if peer not in installed:
                    raise ModuleNotFoundError("not installed")
                if peer in peers.R:
                    runners[peer] = r_runner(peer, w, stack, args.limit)
                else:
                    runners[peer] = python_runner(peers.PYTHON[peer][1], w, warm_up)
            except Exception as error:
                skipped[peer] = error
        results, errors = take_turns(runners, args.repeats)
    return results, skipped | errors


def extra_memory(w):
    """Measured in a new process, where no freed memory is lying ready for reuse."""
    with TemporaryDirectory() as folder, Interpreter("python") as python:
        path = Path(folder) / "workload.pickle"
        with path.open("wb") as file:
            pickle.dump(w, file, protocol=5)  # loads without a second copy, which would set the peak
        python.run("import pickle; from benchmarks import measure, peers, workloads")
        python.run("peers.countfit(workloads.workload('small'))()")
        python.run(f"w = pickle.load(open({str(path)!r}, 'rb')); before = measure.resident_bytes()")
        _, (extra,) = python.run("peers.countfit(w)(); answer = [measure.resident_bytes(peak=True) - before]")
    return extra


def printed_ratio(w, repeats):
    """The time of a default fit, printed, over that of a named one: a negative binomial, where that suits."""
    import countfit as cf

    kept = {name: w.options[name] for name in w.options.keys() & {"exposure", "inflation"}}
    named = w.options if w.absorbed else kept | {"family": "negbin"}
    fit = partial(cf.fit, w.formula, w.data)
    calls = [lambda: str(fit(**kept)), lambda: fit(**named).se]
    printed, explicit = np.median([[timed(call)[0] for call in calls] for _ in range(repeats)], axis=0)
    return printed / explicit


def measure_shape(name, number, args, installed):
    """A row for the table of shapes, and each peer's time over countfit's."""
    w = workload(name, number, args.scale)
    results, errors = race(name, w, args, installed)
    ours, our_answer = results.pop("countfit", (np.nan, np.nan * np.ones((2, 1))))
    ratios = {peer: seconds / ours for peer, (seconds, _) in results.items()}
    cells = [
        f"{peer} {ratios[peer]:.1f}× ({agreement(our_answer, own)})" for peer, (_, own) in results.items()
    ]
    cells += [f"{peer} {failure(error)}" for peer, error in errors.items()]
    row = [name, number, w.shape, duration(ours), "; ".join(cells)]
    if args.costs:
        row += [f"{extra_memory(w) / MB:.0f} MB", f"{printed_ratio(w, args.repeats):.1f}"]
    progress("  ".join(map(str, row)))
    return row, ratios


def summary_row(name, found):
    plan = PLANS[name]
    judged = [
        min(own[peer] for peer in own if peer in plan.targets)
        for own in found
        if set(plan.targets.split()) & {*own}
    ]
    if not judged:
        return [name, "no peer ran"]
    figures = [median(judged), min(judged), max(judged), min(min(own.values()) for own in found if own)]
    target = verdict(f"{plan.factor}×", figures[0] >= plan.factor)
    return [name, plan.targets.split()[0], *(f"{figure:.1f}×" for figure in figures), target]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"workloads, by default all: {', '.join(PLANS)}")
    parser.add_argument("--shapes", type=int, default=5, help="how many to draw of each workload")
    parser.add_argument("--seed", type=int, default=0, help="the number of the first shape")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows; targets are for 1")
    parser.add_argument("--repeats", type=int, default=3, help="turns for each package")
    choices = ["all", *(peer for peer in peers.PYTHON if peer != "countfit"), *peers.R]
    parser.add_argument("--peers", nargs="*", choices=choices, help="give no name to time countfit alone")
    parser.add_argument("--costs", action="store_true", help="also measure memory, and a default fit printed")
    parser.add_argument("--limit", type=float, default=900, help="seconds allowed for a fit in R")
    args = parser.parse_args()
    if unknown := set(args.names) - set(PLANS):
        parser.error(f"no workload called {', '.join(sorted(unknown))}")

    warnings.simplefilter("ignore")  # a peer that stops short shows in the gap
    installed = r_packages() | {peer for peer, (module, _) in peers.PYTHON.items() if find_spec(module)}
    shapes, summary = [], []
    for name in args.names or PLANS:
        numbers = range(args.seed, args.seed + args.shapes)
        rows, ratios = zip(*(measure_shape(name, k, args, installed) for k in numbers), strict=True)
        shapes += rows
        summary.append(summary_row(name, ratios))

    print_machine("numpy", *peers.PYTHON)
    print("Each peer's median time is a multiple of countfit's. In brackets is the largest difference in a")
    print(f"numeric term's estimate or error, in standard errors; above {AGREEMENT} it is bold.")
    print("On few rows, negative binomial errors differ by convention: expected or observed information.\n")
    costs = ["Extra memory", "Default, printed / named"] * args.costs
    print_table(["Workload", "Seed", "Shape", "countfit", "Peers", *costs], shapes)
    print_table(["Workload", "Peer", "Median", "Worst", "Best", "Worst of any peer", "Target"], summary)


if __name__ == "__main__":
    main()
