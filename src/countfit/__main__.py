"""`python -m countfit` is the `countfit` command."""

from countfit.cli import run_process

if __name__ == "__main__":
    raise SystemExit(run_process())
