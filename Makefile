PYTHON ?= python3
BIN := .venv/bin

.PHONY: bench test lint peers

bench: .venv/ready
	$(BIN)/rngd-jit bench

test: .venv/ready
	$(BIN)/pytest -q -n auto

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

peers: .venv/ready
	$(BIN)/pip install --quiet --editable '.[peers]'
	$(BIN)/pytest bench

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
