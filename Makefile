PYTHON ?= python3
NEWEST ?= python3.14
BIN := .venv/bin
PYTEST := pytest -q -n auto --dist worksteal

.PHONY: bench test test-newest test-minimum golden lint docs peers

bench: .venv/ready
	$(BIN)/rngd-jit bench

test: .venv/ready
	$(BIN)/$(PYTEST)

# On the newest Python that numba supports.
test-newest:
	$(NEWEST) -m venv .venv-newest
	.venv-newest/bin/pip install --quiet --upgrade --editable '.[dev]'
	.venv-newest/bin/$(PYTEST)

# With every `>=` of pyproject.toml read as `==`.
test-minimum:
	$(PYTHON) -m venv .venv-minimum
	grep -oE '[a-z_-]+>=[0-9.]+' pyproject.toml | grep -v setuptools | sed 's/>=/==/' > .venv-minimum/pins.txt
	.venv-minimum/bin/pip install --quiet --constraint .venv-minimum/pins.txt --editable '.[dev]'
	.venv-minimum/bin/$(PYTEST)

golden: .venv/ready
	$(BIN)/pytest -q --rngd-update tests/golden tests/test_throughput.py

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The site, in build/site. Any warning fails it.
docs: .venv/ready
	$(BIN)/mkdocs build

peers: .venv/ready
	$(BIN)/pip install --quiet --editable '.[peers]'
	$(BIN)/pytest bench

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev,docs]'
	touch $@
