PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
BIOME_VERSION := 2.4.10
BIOME := .tools/biome-$(BIOME_VERSION)/bin/biome

.PHONY: setup run test test-long lint format monaco openapi bench

setup: .venv/.synced

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv

.venv/.synced: pyproject.toml uv.lock | $(UV)
	$(UV) sync --locked --quiet --python $(PYTHON)
	touch $@

$(BIOME): | .venv/.synced
	$(BIN)/python deploy/install_tools.py .tools/biome-$(BIOME_VERSION) biome==$(BIOME_VERSION)

run: setup
	@exec $(BIN)/storystate serve --example examples/innkeeper $(ARGS)

test: SUITES := not long
test-long: SUITES := long
test test-long: setup
	$(BIN)/python -m storystate_workers.sandboxes.python.build
	$(BIN)/pytest -n 2 -m "$(SUITES)" $(ARGS)

lint: setup $(BIOME)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME) ci --error-on-warnings

format: setup $(BIOME)
	$(BIN)/ruff format .
	$(BIOME) check --write

monaco: setup
	$(BIN)/python -m storystate.console.install_monaco

openapi: setup
	$(BIN)/storystate openapi > openapi/openapi.json

bench: setup
	$(UV) run --quiet --locked --group bench python -m benchmarks $(ARGS)
