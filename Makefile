PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: operations pages old-pair demo test test-gpu lint score ecosystem

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

# Both commands find a fault, so status 1 is the expected outcome.
demo: $(INSTALLED)
	$(BIN)/gradsense check docs/examples/span_picker.py; test $$? -eq 1
	$(BIN)/gradsense probe docs/examples/span_picker.py; test $$? -eq 1

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --ignore tests/editors

# GPU_PYTHON names an environment that has a CUDA build of torch, pytest and our dependencies already.
test-gpu: export PYTHONPATH := $(CURDIR)/server
test-gpu: GPU_PYTHON ?= $(BIN)/python
test-gpu: $(if $(GPU_PYTHON),,$(INSTALLED))
	@$(GPU_PYTHON) -c 'import sys, torch; torch.cuda.is_available() or sys.exit(f"torch {torch.__version__} finds no GPU.")'
	$(GPU_PYTHON) -m pytest tests/probe/test_gpu.py tests/agent/recording/test_devices.py; tests=$$?; \
	$(GPU_PYTHON) tests/bench/probe_overhead.py --gpu && exit $$tests

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

score: $(INSTALLED)
	PYTHONPATH=tests $(BIN)/python -m score $(ONLY) $(if $(ACCEPT),--accept)

ecosystem: $(INSTALLED)
	PYTHONPATH=tests $(BIN)/python -m ecosystem --clones "$(CLONES)" $(ONLY) $(if $(ACCEPT),--accept)

pages: $(INSTALLED)
	$(BIN)/python tests/rules/write_pages.py

# torch's samples of its operations import expecttest.
operations: $(INSTALLED)
	$(BIN)/pip install --quiet --upgrade --target .cache/operations expecttest
	PYTHONPATH=tests:.cache/operations $(BIN)/python -m operations $(ONLY)

# The oldest torch that a probe supports. Its tests are skipped until this has been run.
old-pair: .cache/old-pair/bin/python

.cache/old-pair/bin/python:
	micromamba create --yes --quiet --prefix "$(CURDIR)/.cache/old-pair" --channel conda-forge \
		python=3.10 pytorch-cpu=2.4 numpy

EDITORS := $(CURDIR)/.cache/editors

.PHONY: vsix test-editors

%/node_modules/.package-lock.json: %/package-lock.json
	cd $* && npm ci --ignore-scripts --no-audit --no-fund

vsix:
	cd vscode-extension && npm run --silent package

# code-server needs the Node that comes with it.
test-editors: $(INSTALLED) vsix tests/editors/node_modules/.package-lock.json
	cd vscode-extension && npm run --silent lint
	tests/editors/install.sh "$(EDITORS)"
	for nvim in "$(EDITORS)"/neovim-*/bin/nvim; do \
		PATH="$(CURDIR)/$(BIN):$$PATH" "$$nvim" --clean -n --headless -l tests/editors/neovim.lua || exit; \
	done
	PATH="$(EDITORS)/code-server/bin:$$PATH" node --test --test-reporter=spec --test-concurrency=1 tests/editors/*.test.mjs

WINDOWS := .cache/windows

.PHONY: test-windows

$(WINDOWS)/.installed: tests/windows/requirements.txt vscode-extension/server-requirements.txt | $(INSTALLED)
	rm -rf $(WINDOWS)
	PYTHON=$(BIN)/python tests/windows/install.sh "$(CURDIR)/$(WINDOWS)/python"
	touch $@

test-windows: $(WINDOWS)/.installed
	PYTHONPATH=tests $(BIN)/python -m windows $(WINDOWS) $(ONLY)

BENCH := .cache/bench

.PHONY: bench

# The libraries are only read, never imported.
$(BENCH)/.installed: tests/bench/libraries.txt | $(INSTALLED)
	rm -rf $(BENCH)
	$(BIN)/pip install --quiet --no-deps --no-compile --target $(BENCH)/libraries --requirement $<
	$(BIN)/pip install --quiet --no-deps --no-compile --target $(BENCH)/untuned torchrl==0.10.0 torchaudio==2.9.1
	$(PYTHON) -m venv $(BENCH)/peer
	$(BENCH)/peer/bin/pip install --quiet torch-preflight==0.5.0
	touch $@

bench: $(INSTALLED) $(BENCH)/.installed
	PYTHONPATH=tests $(BIN)/python -m bench $(PARTS)
