PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

ifneq ($(wildcard ../shared/data),)
export SHIFTLOOM_DATA ?= $(abspath ../shared/data)
endif

.PHONY: demo test lint wheel-check bench clean

demo: $(VENV)/.installed
	$(BIN)/shiftloom demo

# Two workers, with one thread each. TESTS=tests/hdl runs a part.
test: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile $(TESTS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/pyright --pythonpath $(BIN)/python
	$(BIN)/lint-imports --no-cache

wheel-check: $(VENV)/.installed-dev
	$(BIN)/python .ci/check_wheel.py

# CASE=speed runs one case, and CASE=--help lists them.
bench: $(VENV)/.installed-dev
	$(BIN)/python -m bench $(CASE)

clean:
	rm -rf $(VENV) build dist *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ $(VENV)/.installed
