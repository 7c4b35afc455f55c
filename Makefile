SHELL := bash
PYTHON ?= python3
BIN := .venv/bin
# An NVIDIA GPU needs its bindings, or the demo would stop to ask for them.
EXTRAS := $(if $(wildcard /dev/nvidiactl),[cuda])

# The tests that start Ray, a compiler or a browser, or that repeat a simulation many times.
NOT_QUICK := tests/test_*.py tests/cluster tests/compiler tests/kernels tests/providers tests/runtimes \
	tests/schedule/test_{budget,compile_queue,scheduler}.py tests/search/test_strategies.py \
	tests/app/test_{ab,python,replay,reuse,verify}.py \
	tests/export/test_{commands,round_trip,shared_keys,standin_deployment}.py \
	tests/readers/test_{corpus,damage}.py tests/report/test_{browser,controls}.py \
	tests/store/test_{damage,released,s3}.py \
	tests/tensile/test_{builder,runs}.py tests/worker/test_{epilogues,final,moe,operations}.py \
	tests/core/test_packing.py tests/jit tests/servers/test_standin.py

.PHONY: demo test test-quick test-slow test-rocm test-tensile test-servers lint constraints

demo: .venv/installed
	rm -rf sweep-runs/demo
	$(BIN)/sweep run configs/quickstart.yaml -o sweep-runs/demo

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

test-slow: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist worksteal -m slow

test-quick: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist worksteal $$(printf -- '--ignore=%s ' $(NOT_QUICK))

test-rocm: .venv/installed-dev
	tests/rocm/setup.sh .rocm $(BIN)/python
	.rocm/python -m pytest tests/rocm

test-tensile: .venv/installed-dev
	tests/rocm/setup.sh .rocm $(BIN)/python
	tests/tensile/setup.sh .tensile
	SWEEP_TENSILE_PYTHON=$(CURDIR)/.tensile/python AS_MI300X=1 \
		ROCBLAS_TENSILE_LIBPATH=$(CURDIR)/.tensile/stock \
		.rocm/python -m pytest --timeout 1800 tests/tensile/real

test-servers: .venv/installed-dev
	tests/servers/setup.sh .servers $(BIN)/python
	SWEEP_SERVERS=$(CURDIR)/.servers PYTHONPATH=$(CURDIR)/.servers $(BIN)/pytest -n 2 tests/servers/real

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

constraints:
	rm -rf .venv && $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e '.[dev]'
	$(BIN)/pip freeze --exclude-editable > constraints.txt

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.$(EXTRAS)'
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@
