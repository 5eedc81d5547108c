"""Time each public call on untuned inputs, beside the best peer's equivalent, worst ratio first."""

import argparse
import math
import time
from contextlib import closing
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import inputs
from benchmarks.equivalents import CALLS, PYTHON_PEERS, START, side
from benchmarks.interpreter import Interpreter, r_packages
from benchmarks.measure import MB, duration, failure, print_machine, print_table, progress, verdict

PATIENCE = 120  # seconds for untimed set-up, and for countfit's own calls
SLOW = 3.0  # seconds; a call that takes longer runs once


@dataclass(frozen=True)
class Timing:
    seconds: float = math.nan
    over: bool = False  # `seconds` is then the limit
    error: str = ""

    def __str__(self):
        return self.error or "> " * self.over + duration(self.seconds)


class Bench:
    """One input at one size, with a process for each side. One that was ended at a limit is replaced."""

    def __init__(self, name, rows):
        self.folder, self.processes = TemporaryDirectory(), {}
        paths = {kind: Path(self.folder.name) / f"data.{kind}" for kind in ("csv", "parquet", "out")}
        data = inputs.make(name, rows)
        data.to_csv(paths["csv"], index=False)
        data.to_parquet(paths["parquet"])
        self.values = {"name": name, "formula": inputs.FORMULAS[name], **paths}

    def prepare(self, call, package):
        key = side(package)
        if key not in self.processes or not self.processes[key].alive:
            self.processes[key] = Interpreter("R" if key == "R" else "python")
            try:
                self.processes[key].run(START[key].format(**self.values), PATIENCE)
            except RuntimeError:
                self.processes[key].close()
                raise
        library = f"library({package}); " if key == "R" else ""
        self.processes[key].run(library + call.setup.get(key, ""), PATIENCE)
        return self.processes[key]

    def time(self, call, package, limit):
        """The median of up to ten runs, without the first, which pays for imports, unless it was slow."""
        times, end = [], time.perf_counter() + 1
        try:
            while len(times) < 2 or (len(times) < 10 and time.perf_counter() < end):
                process = self.prepare(call, package)
                try:
                    times.append(process.run(call.code[package], limit)[0])
                except TimeoutError:
                    return Timing(limit, over=True)
                if times[0] > SLOW:
                    break
        except (RuntimeError, TimeoutError) as error:
            return Timing(error=failure(error))
        return Timing(median(times[1:] or times))

    def memory(self, call):
        """Peak bytes allocated by Python and NumPy, in a run of its own because tracing is slow."""
        process = self.prepare(call, "countfit")
        process.run("import tracemalloc; tracemalloc.start()")
        try:
            return process.run(f"{call.code['countfit']}; answer = tracemalloc.get_traced_memory()")[1][1]
        finally:
            if process.alive:
                process.run("tracemalloc.stop()")

    def close(self):
        for process in self.processes.values():
            process.close()
        self.folder.cleanup()


@dataclass(frozen=True)
class Result:
    ours: Timing
    peers: dict[str, Timing]
    memory: float = math.nan

    @property
    def best(self):
        working = [peer for peer, timing in self.peers.items() if not timing.error]
        return min(working, key=lambda peer: self.peers[peer].seconds, default=None)

    @property
    def ratio(self):
        return self.ours.seconds / self.peers[self.best].seconds if self.best else math.nan

    @property
    def rank(self):
        """Failures first, then the worst ratios, then the slowest calls that have no peer."""
        failed = bool(self.ours.error) or self.ours.over
        return not failed, not self.best, 0 if failed else -(self.ratio if self.best else self.ours.seconds)


def measure(bench, call, peers, earlier, args):
    ours = bench.time(call, "countfit", PATIENCE)
    memory = bench.memory(call) if args.memory and not (ours.error or ours.over) else math.nan
    # A peer that was over the limit on fewer rows is not run again.
    over = {peer: timing for peer, timing in earlier.peers.items() if timing.over} if earlier else {}
    timings = {p: over.get(p) or bench.time(call, p, args.limit) for p in call.code if p in peers}
    return Result(ours, timings, memory)


def growth(before, after, row_factor):
    """The cost of ten times the rows, whatever the step between the two sizes."""
    factor = (after / before) ** (1 / math.log10(row_factor)) if before else math.nan
    return "" if math.isnan(factor) else f"**{factor:.1f}**" if factor > 12 else f"{factor:.1f}"


def table_row(key, results, sizes):
    call, name, rows = key
    result, peer, ratio, target, growths = results[key], "", "", "", ["", ""]
    if result.best:
        best = result.peers[result.best]
        peer = f"{result.best} {best}"
        if not (result.ours.error or result.ours.over):
            ratio = "< " * best.over + f"{result.ratio:.3g}"
            if rows >= 20_000:
                undecided = best.over and result.ratio > 0.5
                target = "raise --limit" if undecided else verdict("0.5", result.ratio <= 0.5)
    if fewer := max((size for size in sizes if size < rows), default=None):
        earlier = results[call, name, fewer]
        growths = [
            "" if result.ours.over else growth(earlier.ours.seconds, result.ours.seconds, rows / fewer),
            growth(earlier.memory, result.memory, rows / fewer),
        ]
    memory = "" if math.isnan(result.memory) else f"{result.memory / MB:.1f} MB"
    return [call, name, f"{rows:,}", result.ours, peer, ratio, target, growths[0], memory, growths[1]]


def available_peers(calls):
    wanted = {package for call in calls for package in CALLS[call].code} - {"countfit"}
    installed = r_packages() | (PYTHON_PEERS if find_spec("statsmodels") else set())
    if missing := wanted - installed:
        print(f"Skipped, not installed: {', '.join(sorted(missing))}.\n")
    return wanted & installed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[200, 20_000, 2_000_000])
    parser.add_argument(
        "--only", nargs="+", choices=CALLS, default=list(CALLS), metavar="CALL", help="%(choices)s"
    )
    parser.add_argument(
        "--inputs",
        nargs="+",
        choices=inputs.FORMULAS,
        metavar="INPUT",
        help="run every call on these; by default `fit` runs on all and the rest on `text`: %(choices)s",
    )
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--memory", action="store_true", help="also trace countfit's peak allocation")
    parser.add_argument("--limit", type=float, default=15, help="seconds allowed for a peer's call")
    args = parser.parse_args()

    peers = set() if args.no_peers else available_peers(args.only)
    sizes, results = sorted(set(args.rows)), {}
    for name in args.inputs or inputs.FORMULAS:
        calls = [call for call in args.only if args.inputs or name == "text" or call == "fit"]
        earlier = {}
        for rows in sizes if calls else []:
            with closing(Bench(name, rows)) as bench:
                for call in calls:
                    result = measure(bench, CALLS[call], peers, earlier.get(call), args)
                    results[call, name, rows] = earlier[call] = result
                    timings = {"countfit": result.ours, **result.peers}
                    progress(
                        f"{call}, {name}, {rows:,}: " + "; ".join(f"{p} {t}" for p, t in timings.items())
                    )

    print_machine("countfit", "numpy", "statsmodels")
    print("Growth is the factor for ten times the rows; above 12 it is bold.\n")
    header = ["Call", "Input", "Rows", "countfit", "Best peer", "countfit / peer", "Target", "Growth"]
    header += ["Memory", "Memory growth"] * args.memory
    order = sorted(results, key=lambda key: results[key].rank)
    print_table(header, [table_row(key, results, sizes)[: len(header)] for key in order])
    broken = [
        [*key, peer, t] for key, result in results.items() for peer, t in result.peers.items() if t.error
    ]
    if broken:
        print_table(["Call", "Input", "Rows", "Peer", "Not timed"], broken)


if __name__ == "__main__":
    main()
