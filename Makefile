# Each target sets up what it needs, given Python 3.11+ and make.
PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv pip install --quiet --python $(BIN)/python

.PHONY: demo test lint clean

demo: .venv/.installed
	$(BIN)/failsoft demo $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf .venv dist

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/.installed: pyproject.toml | $(BIN)/uv
	$(UV) --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/uv
	$(UV) --editable . --group dev
	touch $@ .venv/.installed
