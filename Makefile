# Every target sets up what it needs in .venv; only Python 3.11 or newer and make must be there.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate

IMAGE ?= berth:latest
# The first that is installed. buildah needs no daemon.
BUILDER ?= $(notdir $(firstword $(shell command -v docker; command -v podman; command -v buildah)))

.PHONY: demo quick test image image-test bench lint format docs deploy lock

demo: .venv/.demo
	$(BIN)/berth demo $(ARGS)

# What needs no control plane, but for the three longest random searches.
quick: .venv/.dev
	$(BIN)/pytest -n auto -m "not cluster and not slow" $(ARGS)

# One process has the control plane, and the other runs the rest beside it.
test: .venv/.dev
	$(BIN)/pytest -n 2 $(ARGS)

image:
	$(or $(BUILDER),$(error make image needs docker, podman or buildah)) build --tag $(IMAGE) $(ARGS) .

image-test: .venv/.dev image
	BERTH_BUILDER=$(BUILDER) BERTH_IMAGE=$(IMAGE) $(BIN)/pytest tests/deploy/check_image.py

# About an hour. docs/performance.md says how to run a part.
bench: .venv/.dev
	$(BIN)/python -m benchmarks.beside_kube_scheduler $(ARGS)
	$(BIN)/python -m benchmarks.core
	$(BIN)/python -m benchmarks.large_group
	$(BIN)/python -m benchmarks.waiting_for_devices
	$(BIN)/python -m benchmarks.rolling_update
	$(BIN)/python -m benchmarks.takeover
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.commands --hard
	$(BIN)/python -m benchmarks.federation

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

# Writes docs/api/ from the docstrings. A test fails if the two differ.
docs: .venv/.dev
	$(BIN)/python -m tests.support.reference

# Renders deploy/ from the chart. A test fails if the two differ.
deploy: .venv/.dev
	cp scheduler/federation/crds.yaml charts/berth/files/federation-crds.yaml
	$(BIN)/python -m tests.support.chart

# Keeps the pins that still fit pyproject.toml; ARGS=--upgrade moves them all.
lock: $(BIN)/python
	$(PIP) uv
	$(COMPILE) $(ARGS) pyproject.toml --generate-hashes -o requirements/production.txt
	$(COMPILE) $(ARGS) pyproject.toml --extra demo --group dev -c requirements/production.txt -o requirements/dev.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Berth needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/.demo: pyproject.toml requirements/dev.txt | $(BIN)/python
	@echo "Installing Berth in .venv"
	$(PIP) --constraint requirements/dev.txt --editable '.[demo]'
	$(BIN)/python -m compileall -q scheduler
	@touch $@

.venv/.dev: .venv/.demo
	$(PIP) --requirement requirements/dev.txt
	@touch $@
