PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/pip install --quiet

.PHONY: demo test test-quick lint docs oracle bench bench-accelerator

demo: $(VENV)/.installed
	$(BIN)/jgnnmi study --flagfile=configs/demo.flags
	$(BIN)/jgnnmi harden --flagfile=configs/demo_harden.flags

# One thread a worker: threads that share a core spend their time waiting for each other.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=2 --dist=worksteal
test: $(VENV)/.installed-test
	$(PYTEST)

# Every command, and what rests most on JAX's version: its kernels, generators, saved files and
# transformations.
QUICK := cli/test_every_command.py _cpu results/test_stored.py test_keys.py test_public_surface.py
QUICK += nn/test_edges.py test_transformations.py
test-quick: $(VENV)/.installed-test
	$(PYTEST) $(QUICK:%=tests/%)

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: $(VENV)/.installed-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/manual

# Needs the real graphs, and an otherwise idle machine.
bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.compare
	$(BIN)/python -m benchmarks.scaling

# Installs nothing, so that it needs no network. BIN may be any folder with a fit python.
bench-accelerator:
	$(BIN)/python -m benchmarks.accelerator

# PyTorch Geometric, which the tests compare with where it is installed.
oracle: $(VENV)/.installed-oracle

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(INSTALL) --editable '.[$*]'
	touch $@
