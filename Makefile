PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test docs notebooks paper lowest

demo: $(VENV)/.installed
	$(BIN)/python docs/demo.py

test: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/sphinx-build -q -W -E docs docs/_build
	$(BIN)/pytest -q -n auto

docs: $(VENV)/.dev
	$(BIN)/sphinx-build -W docs docs/_build

notebooks: $(VENV)/.dev
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/jupyter-execute --inplace notebooks/*.ipynb

paper: $(VENV)/.installed
	$(BIN)/python -m fdarobust.simulation

# The tests on the lowest versions that setup.cfg allows.
lowest:
	$(PYTHON) -m venv build/lowest
	sed -n '/^install_requires/,/^$$/s/^ *\([a-z-]*\)>=\([0-9.]*\).*/\1==\2/p' setup.cfg > build/lowest.txt
	build/lowest/bin/pip install -q -c build/lowest.txt -e ".[test]"
	build/lowest/bin/pytest -q -n auto

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: setup.cfg | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.dev: setup.cfg | $(BIN)/python
	$(BIN)/pip install -q -e ".[dev]"
	touch $@
