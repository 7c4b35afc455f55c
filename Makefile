PYTHON ?= python3
BIN := .venv/bin
# An NVIDIA GPU needs its bindings, or the demo would stop to ask for them.
EXTRAS := $(if $(wildcard /dev/nvidiactl),[cuda])

.PHONY: demo test lint

demo: .venv/installed
	rm -rf sweep-runs/demo
	$(BIN)/sweep run configs/quickstart.yaml -o sweep-runs/demo

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e '.$(EXTRAS)'
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -q -e '.[dev]'
	touch $@
