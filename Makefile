# Each target sets up what it needs: a virtual environment here, and R in the user's cache on first use.
PYTHON ?= python3
BIN := .venv/bin

# The newest Python for which every dependency has a wheel.
LATEST_PYTHON ?= 3.14
LATEST := .venv-latest

.PHONY: compare test test-latest lint fixtures bench

compare: .venv/user
	@$(BIN)/r2check compare

test: .venv/developer
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4

# Tests the installed package, with the versions that `pip install .` resolves today. Needs micromamba.
test-latest:
	rm -rf $(LATEST)
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(LATEST)" --override-channels --channel conda-forge python=$(LATEST_PYTHON) pip
	$(LATEST)/bin/python -m pip install --quiet --disable-pip-version-check . pytest
	OPENBLAS_NUM_THREADS=1 $(LATEST)/bin/python -I -m pytest tests/engines/test_adapters.py

lint: .venv/developer
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

fixtures: .venv/developer
	$(BIN)/r2check fixtures regenerate --engines r,statsmodels,sklearn,numpy,patsy,formulaic,pyfixest,linearmodels
	$(BIN)/python -m harness.golden.schema > harness/golden/schema.json
	$(BIN)/python docs/findings.py > docs/findings.md

bench: .venv/developer
	$(BIN)/python benchmarks/against_baseline.py
	$(BIN)/python benchmarks/features.py
	$(BIN)/python benchmarks/user_model.py
	$(BIN)/python benchmarks/audit.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/user: EXTRAS :=
.venv/developer: EXTRAS := [dev,pyfixest,linearmodels]
.venv/user .venv/developer: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable ".$(EXTRAS)"
	@touch $@
