# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
HOSTS := .venv/hosts
LOWEST := .venv/lowest
# The hosts get a network with nothing but loopback. Codex will not set up its helpers for a home under /tmp.
OFFLINE := bwrap --dev-bind / / --unshare-net --die-with-parent --setenv TMPDIR /var/tmp
# Between them these use every dependency.
LOWEST_TESTS := tests/policy/test_gate.py tests/daemon/test_jsonrpc.py tests/mcp_server/test_leniency.py \
	tests/review/test_hunks.py \
	tests/approver/test_choosing.py::test_choosing_by_range_glob_and_taking_back \
	tests/approver/test_browsing.py::test_ticking_a_folder_a_file_and_a_hunk_then_editing \
	tests/commands/test_history.py::test_only_what_overflows_a_terminal_goes_to_the_pager \
	tests/drafts/test_briefing.py::test_by_products_fold_into_a_row_each_and_are_skipped_as_one \
	tests/history/test_rewind.py::test_a_merge_keeps_every_other_byte_and_can_be_undone

.PHONY: demo test lowest lint torture bench hosts picture

demo: $(READY)
	@$(BIN)/sentinel example demo

# The tests of a file share a daemon, so one worker runs them all, in their order.
test: $(READY)
	$(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder

lowest: $(LOWEST)/ready
	$(LOWEST)/bin/pytest $(LOWEST_TESTS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

torture: $(READY)
	$(BIN)/pytest tests/torture --torture --timeout=0

bench: $(READY) .venv/peers/ready
	$(BIN)/python -m tests.bench $(ROWS)

hosts: $(READY) $(HOSTS)/ready
	$(OFFLINE) $(BIN)/pytest tests/hosts

picture: $(READY) $(HOSTS)/ready
	$(OFFLINE) $(BIN)/python -m tests.picture docs/approver.svg

# The peers' own dependencies would clash with Sentinel's.
.venv/peers/ready: | $(READY)
	$(PYTHON) -m venv .venv/peers
	.venv/peers/bin/pip install --quiet organize-tool trash-cli
	touch $@

$(HOSTS)/ready: tests/hosts/package.json | $(READY)
	install -D -m 644 $< $(HOSTS)/package.json
	npm install --prefix $(HOSTS) --ignore-scripts --no-audit --no-fund
	bwrap --dev-bind / / --unshare-net node $(HOSTS)/node_modules/@anthropic-ai/claude-code/install.cjs
	touch $@

$(LOWEST)/ready: pyproject.toml | $(READY)
	$(PYTHON) -m venv $(LOWEST)
	$(BIN)/python -m tests.lowest >$(LOWEST)/constraints.txt
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/constraints.txt --editable '.[test]' </dev/null
	touch $@

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]' </dev/null
	touch $@
