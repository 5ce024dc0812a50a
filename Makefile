PYTHON ?= python3
SEEDS ?= 200
VENV := .venv
BIN := $(VENV)/bin
FOLDERS := app bench catalog engine judges protocols providers report runs scoring

# A strict editable install links each file, so it is made again when the list of files changes.
FILES := $(shell find $(FOLDERS) -type f -not -path '*/__pycache__/*' | sort | cksum | tr ' ' -)
LINKED := $(VENV)/.linked-$(FILES)
# Every editable install makes setuptools print a notice of where the links are. Other warnings show.
INSTALL := PYTHONWARNINGS='ignore:Editable installation' \
	$(BIN)/pip install --quiet --config-settings editable_mode=strict -e
PYTEST := $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

.PHONY: demo quick test chaos lint install clean

demo: install
	$(BIN)/demur demo

quick: $(VENV)/.extra-test install
	$(PYTEST) -m 'not slow'

test: $(VENV)/.extra-test install
	$(PYTEST)

# SEEDS=N runs seeds 1 to N, and JOBS=N so many at once. SEED=N replays one, step by step.
chaos: install
	$(BIN)/python tests/chaos/run.py $(if $(SEED),--replay $(SEED),--seeds $(SEEDS)) \
		$(if $(JOBS),--jobs $(JOBS))

lint: $(VENV)/.extra-lint $(VENV)/.extra-test install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(LINKED)

clean:
	rm -rf $(VENV) build dist *.egg-info demur-demo

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "demur needs Python 3.11 or later. Name one: make PYTHON=python3.12"; exit 2; }
	$(PYTHON) -m venv $(VENV)
	@# An older pip takes many minutes to find a boto3 that suits Inspect AI.
	@$(BIN)/pip install --quiet 'pip>=26'

$(LINKED): pyproject.toml | $(BIN)/pip
	@echo "Installing demur in $(VENV)"
	@$(INSTALL) .
	@rm -f $(VENV)/.linked-* && touch $@

$(VENV)/.extra-%: pyproject.toml | $(BIN)/pip
	@echo "Installing the $* tools in $(VENV)"
	@$(INSTALL) '.[$*]'
	@rm -f $(VENV)/.linked-* && touch $@ $(LINKED)
