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

    factor: float | None
    targets: str
    rivals: str = ""
    others: str = ""


STATSMODELS = "statsmodels statsmodels-glm"
PLANS = {
    "dense": Plan(3, "scikit-learn", "glum rustystats", f"{STATSMODELS} fixest"),
    "wide": Plan(3, "scikit-learn", "glum rustystats", f"{STATSMODELS} fixest"),
    "claims": Plan(8, "glum", "scikit-learn rustystats", f"{STATSMODELS} fixest"),
    "nb": Plan(15, "rustystats", "", "statsmodels fixest glmmTMB"),
    "zinb": Plan(25, "statsmodels", "pscl", "glmmTMB"),
    "panel": Plan(2, "fereg pyfixest fixest"),
    "weak-panel": Plan(None, "", "fereg", "pyfixest fixest"),
    "small": Plan(5, STATSMODELS, "rustystats", "scikit-learn glum fixest"),
    "small-nb": Plan(5, "statsmodels", "rustystats", "fixest glmmTMB"),
    "compois": Plan(10, "glmmTMB"),
    "mixed": Plan(10, "glmmTMB"),
}
PRINTED = ("dense", "wide", "claims", "nb")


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
    code = f"answer <- as.matrix({peers.R[package](w)})[c{tuple(w.numeric)}, 1:2]"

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


def speed_rows(name, w, args, installed):
    plan, runners, skipped = PLANS[name], {}, {}
    warm_up = workload(name, min(args.scale, 0.02))
    with ExitStack() as stack:
        for peer in ["countfit", *choose(plan, args.peers)]:
            try:
                if peer not in installed:
                    skipped[peer] = "skipped: not installed"
                elif peer in peers.R:
                    runners[peer] = r_runner(peer, w, stack, args.limit)
                else:
                    runners[peer] = python_runner(peers.PYTHON[peer][1], w, warm_up)
            except Exception as error:
                skipped[peer] = failure(error)
        results, errors = take_turns(runners, args.repeats)

    ours, our_answer = results.pop("countfit", (None, None))
    targets = [peer for peer in plan.targets.split() if peer in results]
    judged = min(targets, key=lambda peer: results[peer][0], default=None)
    if ours:
        yield [name, "countfit", duration(ours)]
    for peer, (seconds, answer) in results.items():
        row = [name, peer, duration(seconds)]
        if ours:
            target = verdict(f"{plan.factor}×", seconds / ours >= plan.factor) if peer == judged else ""
            row += [f"{seconds / ours:.1f}×", target, agreement(our_answer, answer)]
        yield row
    for peer, reason in (skipped | {peer: failure(error) for peer, error in errors.items()}).items():
        yield [name, peer, reason]


def memory_row(name, w):
    """Measured in a new process, where no freed memory is lying ready for reuse."""
    with TemporaryDirectory() as folder, Interpreter("python") as python:
        path = Path(folder) / "workload.pickle"
        with path.open("wb") as file:
            pickle.dump(w, file, protocol=5)  # loads without a second copy, which would set the peak
        python.run("import pickle; from benchmarks import measure, peers, workloads")
        python.run("peers.countfit(workloads.workload('small'))()")
        python.run(f"w = pickle.load(open({str(path)!r}, 'rb')); before = measure.resident_bytes()")
        _, (extra,) = python.run("peers.countfit(w)(); answer = [measure.resident_bytes(peak=True) - before]")
    budget = 1.25 * 8 * w.data.size + 100 * MB
    return [name, f"{extra / MB:.0f} MB", verdict(f"{budget / MB:.0f} MB", extra <= budget)]


def printed_row(name, w, repeats):
    import countfit as cf

    fit = partial(cf.fit, w.formula, w.data, exposure=w.options.get("exposure"))
    calls = [lambda: str(fit()), lambda: fit(family="negbin").se]
    printed, explicit = np.median([[timed(call)[0] for call in calls] for _ in range(repeats)], axis=0)
    ratio = printed / explicit
    return [name, duration(printed), duration(explicit), f"{ratio:.1f}", verdict("at most 3", ratio <= 3)]


def attempt(make_row, name, *args):
    try:
        return make_row(name, *args)
    except Exception as error:
        return [name, failure(error)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"workloads, by default all: {', '.join(PLANS)}")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows; targets are for 1")
    parser.add_argument("--repeats", type=int, default=3, help="turns for each package")
    choices = ["all", *(peer for peer in peers.PYTHON if peer != "countfit"), *peers.R]
    parser.add_argument("--peers", nargs="*", choices=choices, help="give no name to time countfit alone")
    parser.add_argument("--limit", type=float, default=900, help="seconds allowed for a fit in R")
    args = parser.parse_args()
    if unknown := set(args.names) - set(PLANS):
        parser.error(f"no workload called {', '.join(sorted(unknown))}")

    warnings.simplefilter("ignore")  # a peer that stops short shows in the gap
    installed = r_packages() | {peer for peer, (module, _) in peers.PYTHON.items() if find_spec(module)}
    speed, memory, printed = [], [], []
    for name in args.names or PLANS:
        w = workload(name, args.scale)
        for row in speed_rows(name, w, args, installed):
            progress("  ".join(row))
            speed.append(row)
        memory.append(attempt(memory_row, name, w))
        if name in PRINTED:
            printed.append(attempt(printed_row, name, w, args.repeats))

    print_machine("numpy", *peers.PYTHON)
    print(f"Median times at scale {args.scale:g}. The gap is the largest difference from countfit in a")
    print(f"numeric term's estimate or error, in standard errors; above {AGREEMENT} it is bold.")
    print("On few rows, negative binomial errors differ by convention: expected or observed information.\n")
    print_table(["Workload", "Package", "Time", "Peer / countfit", "Target", "Gap"], speed)
    print_table(["Workload", "Peak extra memory", "Budget"], memory)
    if printed:
        print_table(["Workload", "Default fit, printed", "Negative binomial fit", "Ratio", "Target"], printed)


if __name__ == "__main__":
    main()
