PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-with-ray test-without-ray faults lint install

demo: $(INSTALLED)
	$(BIN)/twbr demo

# Side by side, since the tests on Ray spend much of their time waiting.
test: lint
	$(MAKE) --jobs 2 --keep-going --output-sync=target test-with-ray test-without-ray

test-with-ray: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "ray and not slow and not faults"

test-without-ray: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "not ray and not slow and not faults"

faults: $(INSTALLED)
	$(BIN)/pytest -m "not slow" tests/faults

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@
