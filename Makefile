PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

IPAD_REFERENCE ?= ../shared/reference
# With NAVSIM_PYTHON, an interpreter that imports NAVSIM v1.1, the official code is timed too.
OFFICIAL := $(if $(NAVSIM_PYTHON),--navsim-python "$(NAVSIM_PYTHON)")

.PHONY: demo test lint bench install

demo: $(INSTALLED)
	rm -rf runs/demo
	$(BIN)/ipad drive --out runs/demo

test: $(INSTALLED)
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/pip install --constraint constraints.txt --editable '.[carla]'
	$(BIN)/python benchmarks/scorer.py "$(IPAD_REFERENCE)/navsim" --every 3 $(OFFICIAL)
	$(BIN)/python benchmarks/navsim_scenes.py "$(IPAD_REFERENCE)/navsim" $(OFFICIAL)
	$(BIN)/python benchmarks/world.py --reference "$(IPAD_REFERENCE)" --routes 3
	$(BIN)/python benchmarks/render.py "$(IPAD_REFERENCE)/carla" --routes 2
	$(BIN)/python benchmarks/bridge.py
	$(BIN)/python benchmarks/job_runner.py
	$(BIN)/python benchmarks/report.py
	$(BIN)/python benchmarks/inference.py

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
