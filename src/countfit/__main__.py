"""`python -m countfit` is the `countfit` command."""

from countfit.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
