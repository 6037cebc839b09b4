SHELL := bash
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

IPAD_REFERENCE ?= ../shared/reference
# With NAVSIM_PYTHON, an interpreter that imports NAVSIM v1.1, the official code is timed too.
OFFICIAL := $(if $(NAVSIM_PYTHON),--navsim-python "$(NAVSIM_PYTHON)")
# With IPAD_CHECKOUT and IPAD_PYTHON, an interpreter that imports it, so is the released iPad code.
RELEASED := $(if $(IPAD_CHECKOUT),--ipad-checkout "$(IPAD_CHECKOUT)" --ipad-python "$(IPAD_PYTHON)")
TOWNS := --towns "$(IPAD_REFERENCE)/carla/towns"
DRIVE_220 := $(BIN)/ipad drive "$(IPAD_REFERENCE)/carla/routes/bench2drive220.xml" $(TOWNS)

.PHONY: demo test lint bench install

demo: $(INSTALLED)
	rm -rf runs/demo
	$(BIN)/ipad drive --out runs/demo

# Two processes share the files. Torch's idle threads must sleep, or they take the other's core.
test: $(INSTALLED)
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python benchmarks/scorer.py "$(IPAD_REFERENCE)/navsim" --every 3 $(OFFICIAL)
	$(BIN)/python benchmarks/navsim_scenes.py "$(IPAD_REFERENCE)/navsim" $(OFFICIAL)
	$(BIN)/python benchmarks/traffic.py "$(IPAD_REFERENCE)/navsim" $(if $(NAVSIM_V2_PYTHON),--navsim-v2-python "$(NAVSIM_V2_PYTHON)")
	$(BIN)/python benchmarks/two_stage.py "$(IPAD_REFERENCE)/navsim" $(if $(NAVSIM_V2_PYTHON),--navsim-python "$(NAVSIM_V2_PYTHON)")
	$(BIN)/python benchmarks/world.py --reference "$(IPAD_REFERENCE)" --routes 3
	$(BIN)/python benchmarks/render.py "$(IPAD_REFERENCE)/carla" --routes 2
	$(BIN)/python benchmarks/bridge.py
	$(BIN)/python benchmarks/job_runner.py
	$(BIN)/python benchmarks/report.py
	$(BIN)/python benchmarks/gate.py
	$(BIN)/python benchmarks/inference.py $(RELEASED)
	$(BIN)/python benchmarks/inference.py --preset bench2drive $(RELEASED)
	$(BIN)/python benchmarks/training.py feed "$(IPAD_REFERENCE)"
	rm -rf runs/bench
	$(BIN)/ipad collect --out runs/bench/episodes
	$(BIN)/python benchmarks/training.py step runs/bench/episodes
	$(BIN)/ipad towns $(TOWNS) --compile
	$(BIN)/python benchmarks/workers.py --seeds 20
	time $(BIN)/ipad probe --workers 2 --out runs/bench/probe
	time $(DRIVE_220) --planner expert --workers 2 --out runs/bench/expert
	time $(DRIVE_220) --planner default --workers 2 --out runs/bench/default

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
