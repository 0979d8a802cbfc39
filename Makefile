PYTHON ?= python3
SEED ?= 0
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: install demo test lint benchmark clean

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/.dev: .venv/.installed
	$(INSTALL) --editable ".[dev,box2d,mujoco]"
	touch $@

.venv/.peers: .venv/.dev
	$(INSTALL) --editable ".[peers]"
	touch $@

# The newest run is the one that has just been trained.
demo: .venv/.installed
	$(BIN)/touchline train --algo ppo --env PongNoFrameskip-v4 --preset fast --seed $(SEED) --log-folder logs/demo
	$(BIN)/touchline video "$$(ls -td logs/demo/ppo/*/ | head -n 1)" --output pong.mp4

test: lint
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.peers
	$(BIN)/python benchmarks/speed.py

clean:
	rm -rf .venv build dist .mypy_cache .pytest_cache .ruff_cache .import_linter_cache
