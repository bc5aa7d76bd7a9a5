PYTHON ?= python3
OUT ?= results/paper
BIN := .venv/bin
COMPILE := $(BIN)/uv pip compile pyproject.toml --quiet --no-header --no-annotate

.PHONY: run test lint pins

run: .venv/run-ready
	$(BIN)/study run jobs/paper.toml --out $(OUT)

# Idle BLAS threads spin, which would take a seventh of the suite's time.
test: .venv/test-ready
	PYTHONDONTWRITEBYTECODE= OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest \
		--numprocesses 3 --dist loadgroup --no-loadscope-reorder

lint: .venv/test-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pins: .venv/test-ready
	$(BIN)/python -m pip install --quiet uv
	$(COMPILE) --output-file pins.txt
	$(COMPILE) --extra test --constraint pins.txt --output-file .ci/pins.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run-ready: pyproject.toml .ci/pins.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint .ci/pins.txt --editable ".[explorer]"
	touch $@

.venv/test-ready: pyproject.toml .ci/pins.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint .ci/pins.txt --editable ".[test]"
	touch $@ .venv/run-ready
