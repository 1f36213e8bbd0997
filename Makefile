PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Only two processes of one thread, since tests start clusters and servers too. A file's tests share its fixtures.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: demo test quick lint reference bench

demo: $(VENV)/.installed
	$(BIN)/distsub demo

test: lint
	$(PYTEST) $(PYTEST_ARGS)

quick: $(VENV)/.installed
	$(PYTEST) --quiet -m 'not slow' $(PYTEST_ARGS)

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
