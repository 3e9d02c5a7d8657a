PYTHON ?= python3
BIN := .venv/bin

.PHONY: bench test golden lint peers

bench: .venv/ready
	$(BIN)/rngd-jit bench

test: .venv/ready
	$(BIN)/pytest -q -n auto

golden: .venv/ready
	$(BIN)/pytest -q --rngd-update tests/golden tests/test_throughput.py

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
