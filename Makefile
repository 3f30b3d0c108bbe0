PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: setup run test lint monaco openapi bench

setup: .venv/.synced

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv

.venv/.synced: pyproject.toml uv.lock | $(UV)
	$(UV) sync --locked --quiet --python $(PYTHON)
	touch $@

run: setup
	@exec $(BIN)/storystate serve --example examples/innkeeper $(ARGS)

test: setup
	$(BIN)/python -m storystate_workers.sandboxes.python.build
	$(BIN)/pytest -n 2 $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

monaco: setup
	$(BIN)/python -m storystate.console.install_monaco

openapi: setup
	$(BIN)/storystate openapi > openapi/openapi.json

bench: setup
	$(UV) run --quiet --locked --group bench python -m benchmarks $(ARGS)
