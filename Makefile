# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test lint torture bench picture

demo: $(READY)
	@$(BIN)/python clients/examples/demo.py

test: $(READY)
	$(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy clients/examples
	$(BIN)/lint-imports

torture: $(READY)
	$(BIN)/pytest tests/torture --torture --timeout=0

bench: $(READY) .venv/peers/ready
	$(BIN)/python -m tests.bench

picture: $(READY)
	$(BIN)/python -m tests.picture

# The peers' own dependencies would clash with Sentinel's.
.venv/peers/ready: | $(READY)
	$(PYTHON) -m venv .venv/peers
	.venv/peers/bin/pip install --quiet organize-tool trash-cli
	touch $@

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]' </dev/null
	touch $@
