"""Fit Parquet files too large to load, on Dask; then, in memory, Dask against the plain fit and dask-glm."""

import argparse
import os
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import fits, peers
from benchmarks.interpreter import Interpreter
from benchmarks.measure import MB, duration, failure, print_machine, print_table, progress, verdict
from benchmarks.workloads import workload

GIGABYTES = {"claims": 2, "census": 3, "smooths": 2}  # the most memory that each workload may take
PARTITIONS = 2 * os.cpu_count()  # in memory


def fit_folder(folder, w):
    """Seconds, peak bytes and passes, in a new process. Dask's local scheduler keeps all work inside it."""
    with Interpreter("python") as python:
        python.run("import countfit as cf, dask.dataframe as dd; from benchmarks import measure")
        seconds, _ = python.run(
            f"m = cf.fit({w.formula!r}, dd.read_parquet({folder!r}), **{w.options}); m.se"
        )
        return seconds, *python.run("answer = [measure.resident_bytes(peak=True), m.passes]")[1]


def disk_rows(name, sizes, part_rows, parent):
    written = 0
    with TemporaryDirectory(dir=parent) as folder:
        for size in sorted(set(sizes)):  # each size adds parts to the last one's
            progress(f"writing {size:,} rows to {folder}")
            while written < size:
                w = workload(name, rows=min(part_rows, size - written), seed=written)
                w.data.to_parquet(Path(folder) / f"part-{written:012}.parquet", index=False)
                written += len(w.data)
            row = [f"{written:,}", f"{sum(f.stat().st_size for f in Path(folder).iterdir()) / MB:,.0f} MB"]
            try:
                seconds, peak, passes = fit_folder(os.path.abspath(folder), w)
            except RuntimeError as error:
                yield [*row, failure(error)]
                continue
            row += [duration(seconds), duration(seconds / written * 1e6), f"{passes:.0f}"]
            yield [
                *row,
                f"{peak / MB:,.0f} MB",
                verdict(f"under {GIGABYTES[name]} GB", peak < 1000 * MB * GIGABYTES[name]),
            ]


def countfit_on_dask(w):
    import dask.dataframe as dd

    import countfit as cf

    data = dd.from_pandas(w.data, npartitions=PARTITIONS).persist()

    def fit():
        m = cf.fit(w.formula, data, **w.options)
        return m.coef, m.se

    return fit


def dask_glm(w):
    """Newton, its quickest way to an unpenalized optimum, from a ready array with its intercept column."""
    import dask.array as da
    from dask_glm.algorithms import newton
    from dask_glm.families import Poisson

    chunk = -(-len(w.data) // PARTITIONS)
    x = da.from_array(np.column_stack([w.data[w.numeric], np.ones(len(w.data))]), (chunk, -1)).persist()
    y = da.from_array(w.data["y"].to_numpy(float), chunk).persist()
    # Its estimator classes pass this tolerance.
    return lambda: (dict(zip(w.numeric, newton(x, y, family=Poisson, tol=1e-4), strict=False)), None)


def memory_rows(scale, repeats):
    w, warm_up = workload("dense", scale=scale), workload("dense", rows=20_000)
    entries = {"countfit on Dask": countfit_on_dask, "countfit": peers.countfit, "dask-glm": dask_glm}
    if not find_spec("dask_glm"):
        del entries["dask-glm"]
        yield ["dask-glm", "skipped: not installed"]
    runners = {}
    for name, entry in entries.items():
        try:
            runners[name] = fits.python_runner(entry, w, warm_up)
        except Exception as error:
            yield [name, failure(error)]
    results, errors = fits.take_turns(runners, repeats)
    yield from ([name, failure(error)] for name, error in errors.items())
    ours, our_answer = results.get("countfit on Dask", (None, None))
    for name, (seconds, answer) in results.items():
        row = [name, duration(seconds)]
        if ours and name != "countfit on Dask":
            most = 3 if name == "countfit" else 0.1
            target = verdict(f"at most {most}", ours / seconds <= most)
            row += [f"{ours / seconds:.3g}", target, fits.agreement(our_answer, answer)]
        yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", choices=GIGABYTES, default="claims", help="of the files")
    parser.add_argument("--rows", nargs="*", type=int, default=[10_000_000, 100_000_000], help="none to skip")
    parser.add_argument("--part-rows", type=int, default=1_000_000, help="rows in each Parquet file")
    parser.add_argument("--folder", help="where to put the temporary files, about 5 GB per 100 million rows")
    parser.add_argument("--scale", type=float, default=1.0, help="of the fits in memory; 0 to skip")
    parser.add_argument("--repeats", type=int, default=3, help="turns for each fit in memory")
    args = parser.parse_args()

    print_machine("countfit", "dask", "dask-glm")
    if args.rows:
        print(f"The {args.workload} workload from Parquet files, which may be in the system's cache.\n")
        header = ["Rows", "Files", "Time", "Per million rows", "Passes", "Peak memory", "Target"]
        print_table(header, disk_rows(args.workload, args.rows, args.part_rows, args.folder))
    if args.scale:
        print(f"The dense workload in memory, at scale {args.scale:g}. Gaps are in standard errors.\n")
        header = ["Fit", "Time", "countfit on Dask / this", "Target", "Gap"]
        print_table(header, memory_rows(args.scale, args.repeats))


if __name__ == "__main__":
    main()
