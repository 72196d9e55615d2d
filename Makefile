PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
READY := $(VENV)/.byte-compiled
PACKAGES := cli compiler runtime
BENCH_VENV := .venv-bench

.PHONY: compile test lint test-page picture test-cluster test-agents test-install bench

compile: $(READY)
	$(BIN)/statemark compile
	$(BIN)/statemark --config examples/statemark.toml compile

test: $(READY)
	$(BIN)/python -m pytest -q -n auto

# Generated modules tell linters to pass over them, which `--ignore-noqa` overrides.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff check --ignore-noqa generated examples/generated
	$(BIN)/black --check --quiet --diff .
	$(BIN)/mypy --strict
	$(BIN)/statemark compile --check
	$(BIN)/statemark --config examples/statemark.toml compile --check

TEMPORAL_BIN := $(CURDIR)/.venv-temporal/bin

test-cluster: $(READY)
	@export PATH="$$PATH:$(TEMPORAL_BIN)"; command -v temporal >/dev/null || { \
	    command -v micromamba >/dev/null || { echo "This needs Temporal's CLI on PATH, or micromamba to install it." >&2; exit 1; }; \
	    micromamba create --quiet --yes --prefix "$(CURDIR)/.venv-temporal" --channel conda-forge temporalio-cli; }
	PATH="$$PATH:$(TEMPORAL_BIN)" $(BIN)/python -m pytest -q tests/cluster

AGENTS := .venv-agents/.installed

test-agents: $(READY) $(AGENTS)
	@for program in bwrap socat; do command -v $$program >/dev/null || { \
	    echo "This needs Linux, with the packages bubblewrap and socat." >&2; exit 1; }; done
	tests/agents/sealed $(BIN)/python -m pytest -q --basetemp /var/tmp/tests $(or $(ARGS),-n 2) tests/agents

# No script of the packages is run, so neither agent ever starts outside the seal.
$(AGENTS): tests/agents/package.json
	@command -v npm >/dev/null || { echo "This needs Node.js 18 or later, with npm." >&2; exit 1; }
	mkdir -p $(@D) && cp $< $(@D)
	npm install --prefix $(@D) --ignore-scripts --no-audit --no-fund --no-package-lock
	@touch $@

test-page: $(READY)
	$(BIN)/python -m pytest -q tests/browser

# The README's picture of the page. Like `test-page`, it needs Chromium on PATH.
picture: $(READY)
	PYTHONPATH=tests $(BIN)/python tests/browser/picture.py docs/page.png

test-install: $(READY)
	.ci/test-install "$$(cd $(BIN) && pwd)/python"

# Not editable, so that the figures are those of a user's installation.
bench: $(BENCH_VENV)/bin/python
	$< -m pip install --quiet --requirement benchmarks/peers.txt '.[ui]'
	$< -m benchmarks.speed $(ARGS)

# The peers need Python 3.12. Each candidate is run, since a pyenv shim may lead nowhere.
$(BENCH_VENV)/bin/python:
	@for python in $(if $(BENCH_PYTHON),"$(BENCH_PYTHON)",python3.12 python3.13 python3.14 python3 "$$(pyenv root 2>/dev/null)"/versions/3.*/bin/python); do \
	    if "$$python" -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null; then \
	        exec "$$python" -m venv $(BENCH_VENV); \
	    fi; \
	done; \
	echo "The benchmarks need Python 3.12 or later. Try: make bench BENCH_PYTHON=/path/to/python3.12" >&2; exit 1

# With PYTHONDONTWRITEBYTECODE set, each command would otherwise compile the sources anew.
$(READY): $(INSTALLED) $(shell find $(PACKAGES) -name '*.py')
	$(BIN)/python -m compileall -q $(PACKAGES)
	@touch $@

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "statemark needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
