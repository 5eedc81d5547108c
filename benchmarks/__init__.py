"""Benchmarks of countfit against its peers. Run each from the repository's root: `python -m benchmarks.X`."""
