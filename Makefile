PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
CONFIG ?= example_configs/quick-start.toml
RUN ?= runs
OPTIONS ?=

BIN := $(VENV)/bin

.PHONY: demo test test-faults lint bench study flow infer aggregate measure evaluate report status

demo: $(VENV)/.useg
	$(BIN)/useg demo --run "$(RUN)"

# The two workers share the cores, so their idle threads must not spin.
test: $(VENV)/.dev
	OMP_WAIT_POLICY=PASSIVE $(BIN)/python -m pytest -q --numprocesses 2 --dist loadfile

test-faults: $(VENV)/.dev
	$(BIN)/python -m pytest -q -m faults tests/pipeline

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks.table $(OPTIONS)

study: $(VENV)/.useg
	$(BIN)/useg run "$(CONFIG)" --run "$(RUN)" $(OPTIONS)

# These two read the config and gain from a GPU.
flow infer: $(VENV)/.useg
	$(BIN)/useg $@ "$(CONFIG)" --run "$(RUN)" $(OPTIONS)

# These need only the run folder.
aggregate measure evaluate report status: $(VENV)/.useg
	$(BIN)/useg $@ --run "$(RUN)" $(OPTIONS)

$(VENV)/.useg: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# cityscapesscripts pulls in the obsolete `typing` package.
$(VENV)/.dev: $(VENV)/.useg
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m pip uninstall --quiet --yes typing
	touch $@
