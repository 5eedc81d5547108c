PYTHON ?= python3
BIN := .venv/bin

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
