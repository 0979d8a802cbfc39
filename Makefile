PYTHON ?= python3
SEED ?= 0
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# The newest run is the one that has just been trained.
NEWEST_DEMO = "$$(ls -td logs/demo/*/*/ | head -n 1)"

# What the football engine is built against, by Debian's names. docs/football.md explains the steps.
FOOTBALL_PACKAGES := cmake g++ libgl1-mesa-dev libegl1-mesa-dev libsdl2-dev libsdl2-image-dev libsdl2-ttf-dev \
	libsdl2-gfx-dev libboost-python-dev libboost-thread-dev libboost-system-dev libboost-filesystem-dev
RLTOOLS_PACKAGES := g++ libopenblas-dev
APT := $(if $(filter 0,$(shell id -u)),,sudo) env DEBIAN_FRONTEND=noninteractive apt-get --quiet=2

.PHONY: install football demo pong test test-slow lint docs site benchmark clean

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/.dev: .venv/.installed
	$(INSTALL) --editable ".[dev,box2d,mujoco,onnx,ray,vmas,wandb]"
	touch $@

.venv/.box2d: .venv/.installed
	$(INSTALL) --editable ".[box2d]"
	touch $@

.venv/.docs: .venv/.installed
	$(INSTALL) --editable ".[docs]"
	touch $@

.venv/.peers: .venv/.dev
	dpkg --status $(RLTOOLS_PACKAGES) >/dev/null 2>&1 || { $(APT) update && $(APT) install $(RLTOOLS_PACKAGES); }
	$(INSTALL) --editable ".[peers]"
	$(INSTALL) --no-deps benchmarl==1.5.2  # its torchvision and PyAV, which only film, clash with ours
	touch $@

football: .venv/.football

.venv/.football: | .venv/.installed
	dpkg --status $(FOOTBALL_PACKAGES) >/dev/null 2>&1 || { $(APT) update && $(APT) install $(FOOTBALL_PACKAGES); }
	$(INSTALL) setuptools wheel psutil
	PATH="$(CURDIR)/$(BIN):$$PATH" CXXFLAGS="-flto=auto -fno-semantic-interposition -gtoggle" LDFLAGS=-Wl,-Bsymbolic \
		$(INSTALL) --no-deps --no-build-isolation gfootball==2.10.2
	touch $@

demo: .venv/.box2d
	$(BIN)/touchline train --algo ppo --env LunarLander-v3 --preset fast --seed $(SEED) --log-folder logs/demo
	$(BIN)/touchline video $(NEWEST_DEMO) --episodes 3 --output lander.mp4

pong: .venv/.installed
	$(BIN)/touchline train --algo dqn --env PongNoFrameskip-v4 --preset fast --seed $(SEED) --log-folder logs/demo
	$(BIN)/touchline video $(NEWEST_DEMO) --output pong.mp4

test: lint
	$(PYTEST) -m "not slow"

test-slow: .venv/.dev
	$(PYTEST) -m slow

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.installed
	$(BIN)/python docs/make_reference.py > docs/reference.md

site: .venv/.docs
	$(BIN)/mkdocs build --strict

benchmark: .venv/.peers .venv/.football
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/batched.py
	$(BIN)/python benchmarks/targets.py --only first-run busy memory

clean:
	rm -rf .venv build dist site .mypy_cache .pytest_cache .ruff_cache .import_linter_cache
