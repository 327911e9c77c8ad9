PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# Tests of clusters run only where no network can be reached; elsewhere they are skipped.
ISOLATED = $(shell tests/loopback-only true 2>/dev/null && echo tests/loopback-only)

.PHONY: install demo test lint

install: $(INSTALLED)

demo: $(INSTALLED)
	$(BIN)/python -m study.run --space demo

test: $(INSTALLED)
	$(ISOLATED) $(BIN)/python -m pytest --numprocesses 2 --dist worksteal $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
