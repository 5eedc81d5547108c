PYTHON ?= python3
BIN := .venv/bin
# The tests that lean most on other packages, and take under a minute together.
QUICK := dask docstrings files folders format_1 inputs labels reference report sklearn tables validation

.PHONY: demo test lint docs examples lowest bench

demo: .venv/.core
	@$(BIN)/countfit fit src/countfit/datasets/quine.csv "Days ~ Eth + Age + Lrn"

test: .venv/.dev
	$(BIN)/pytest -q -n 2

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.docs
	$(BIN)/mkdocs build --strict

examples: .venv/.dev
	$(BIN)/python tests/pages.py

lowest: .venv-lowest/.installed
	.venv-lowest/bin/pytest -q -n 2 -W ignore::DeprecationWarning $(QUICK:%=tests/test_%.py)

bench: .venv/.bench
	$(BIN)/python -m benchmarks.fits

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	@touch $@

.venv/.dev .venv/.docs .venv/.bench: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[$*]"
	@touch $@

# Only what users install is held down. The tools for testing are the newest that go with it.
.venv-lowest/.installed: pyproject.toml | .venv/.dev
	$(BIN)/uv venv -q --clear --python $(BIN)/python .venv-lowest
	$(BIN)/uv pip install -q --python .venv-lowest --resolution lowest-direct -e ".[dask,sklearn]"
	$(BIN)/uv pip install -q --python .venv-lowest -e ".[test]"
	@touch $@
