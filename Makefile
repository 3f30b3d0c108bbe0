PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
BIOME_VERSION := 2.4.10
BIOME := .tools/biome-$(BIOME_VERSION)/bin/biome
GENERATOR := .tools/openapi-typescript
TYPES := $(GENERATOR)/node_modules/.bin/openapi-typescript openapi/openapi.json --output openapi/openapi.ts \
	--default-non-nullable=false --empty-objects-unknown

# Containers often set this. The tests start hundreds of processes, and each would compile all its imports anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup run site test test-long test-cluster lint format monaco charts openapi bench

setup: .venv/.synced

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv

.venv/.synced: pyproject.toml uv.lock | $(UV)
	$(UV) sync --locked --quiet --python $(PYTHON)
	touch $@

$(BIOME): | .venv/.synced
	$(BIN)/python deploy/install_tools.py .tools/biome-$(BIOME_VERSION) biome==$(BIOME_VERSION)

$(GENERATOR)/.installed: openapi/generator/package.json openapi/generator/package-lock.json
	mkdir -p $(GENERATOR)
	cp $^ $(GENERATOR)
	npm ci --prefix $(GENERATOR) --ignore-scripts --no-audit --no-fund --loglevel=error
	touch $@

run: setup
	@exec $(BIN)/storystate serve --example examples/innkeeper $(ARGS)

site: setup
	@exec $(BIN)/python examples/chat-site/start.py $(ARGS)

test: SUITES := not long
test-long: SUITES := long
test test-long: setup
	$(BIN)/python -m storystate_workers.sandboxes.python.build
	$(BIN)/pytest -n 2 -m "$(SUITES)" $(ARGS)

test-cluster: setup
	valkey=$$($(BIN)/python -m tests.harness.programs valkey-server) && \
		$(BIN)/pytest -n 2 -m "not long" tests/api --cluster="$$valkey" $(ARGS)

lint: setup $(BIOME) $(GENERATOR)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME) ci --error-on-warnings
	$(TYPES) --check || { echo "Run \`make openapi\`."; exit 1; }
	$(GENERATOR)/node_modules/.bin/tsc --noEmit --strict --lib es2022 openapi/openapi.ts

format: setup $(BIOME)
	$(BIN)/ruff format .
	$(BIOME) check --write

monaco: setup
	$(BIN)/python -m storystate.console.install_monaco

charts: setup
	$(BIN)/python -m storystate.console.install_charts

openapi: setup $(GENERATOR)/.installed
	$(BIN)/storystate openapi > openapi/openapi.json
	$(TYPES)

bench: setup
	$(UV) run --quiet --locked --group bench python -m benchmarks $(ARGS)
