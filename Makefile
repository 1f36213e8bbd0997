PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Few processes of one thread, since tests start clusters and servers too. A file's tests share its fixtures.
# Tests start Python hundreds of times, so it must keep its bytecode.
PYTEST := OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --dist loadfile

.PHONY: demo test quick lint reference bench

demo: $(VENV)/.installed
	$(BIN)/distsub demo

# A third process uses the time that tests of schedules and faults spend waiting.
test: lint
	$(PYTEST) --numprocesses 3 $(PYTEST_ARGS)

quick: $(VENV)/.installed
	$(PYTEST) --numprocesses 2 --quiet -m 'not slow' $(PYTEST_ARGS)

lint: $(VENV)/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: $(VENV)/.installed
	$(BIN)/python docs/make_reference.py >docs/reference.md

# make bench DATA=folder-with-psb
bench: $(VENV)/.installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks $(DATA)

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test]'
	touch $@
