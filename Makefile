PYTHON ?= python3
VENV := .venv
CONSTRAINTS := constraints.txt
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed
# Tests of clusters run only where no network can be reached; elsewhere they are skipped.
ISOLATED = $(shell tests/loopback-only true 2>/dev/null && echo tests/loopback-only)

.PHONY: install demo test test-oldest gpu lint

install: $(INSTALLED)

demo: $(INSTALLED)
	$(BIN)/python -m study.run --space demo

test: $(INSTALLED)
	$(ISOLATED) $(BIN)/python -m pytest --numprocesses 2 --dist worksteal -rfEs $(ARGS)

# The same tests with the oldest torch, pandas and Ray that pyproject.toml allows.
test-oldest:
	$(MAKE) test VENV=.venv-oldest CONSTRAINTS=constraints-oldest.txt

# Checks this machine's GPUs, and prints their figures.
gpu: $(INSTALLED)
	$(ISOLATED) $(BIN)/python -m benchmarks.gpu

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

$(INSTALLED): pyproject.toml $(CONSTRAINTS)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint $(CONSTRAINTS) --editable '.[dev]'
	touch $@
