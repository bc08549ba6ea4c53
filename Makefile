# Each target sets up what it needs, in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
EXTRAS = import tomllib; extras = tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]; print(*sum((v for k, v in extras.items() if k != "all"), []), sep="\n")

.PHONY: demo test mutations lint bench

demo: $(VENV)/run.stamp
	$(BIN)/python main.py demo

# The tests mostly wait for servers and leases, so more of them run at once than there are cores.
test: $(VENV)/dev.stamp
	$(BIN)/python -m pytest -q -n 4 --dist worksteal $(ARGS)

# Breaks the core in many ways, one at a time, and checks that a test fails for each.
mutations: $(VENV)/dev.stamp
	$(BIN)/python -m tests.mutations

lint: $(VENV)/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/dev.stamp
	$(BIN)/python -m bench $(ARGS)

$(VENV)/run.stamp: requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Skitter needs Python 3.11 or newer: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -r requirements.txt
	@touch $@

$(VENV)/dev.stamp: $(VENV)/run.stamp requirements-dev.txt pyproject.toml
	@$(BIN)/python -c '$(EXTRAS)' > $(VENV)/extras.txt
	$(BIN)/python -m pip install -q -r requirements-dev.txt -r $(VENV)/extras.txt
	@touch $@
