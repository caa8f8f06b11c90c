PYTHON ?= python3
NODE_MODULES = tests/frameworks/node_modules
# aider fetches a price list at its start. Where it cannot be given a network of its own, it is skipped.
OWN_NETWORK = unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' sh
LOOPBACK_ONLY = $(if $(shell $(OWN_NETWORK) echo yes 2>/dev/null),$(OWN_NETWORK))
LLAMA = .venv-llama

# Many tests start a process, and each would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-heavy test-frameworks test-server lint screenshot

demo: .venv-demo/installed
	@.venv-demo/bin/coldspot demo

test: .venv/installed
	.venv/bin/pytest -q -n auto -m 'not heavy'

test-heavy: .venv/installed
	.venv/bin/pytest -q -n auto -m heavy

test-frameworks: export FRAMEWORKS_PYTHON = $(CURDIR)/.venv-frameworks/bin/python
test-frameworks: export OLDER_FRAMEWORKS_PYTHON = $(CURDIR)/.venv-frameworks-older/bin/python
test-frameworks: .venv/installed .venv-frameworks/installed .venv-frameworks-older/installed $(NODE_MODULES)/installed
	.venv/bin/pytest -q -n auto tests/frameworks --ignore tests/frameworks/test_aider.py
	$(LOOPBACK_ONLY) .venv/bin/pytest -q -rs tests/frameworks/test_aider.py

test-server: $(LLAMA)/tiny.gguf
	LLAMA_FOLDER=$(CURDIR)/$(LLAMA) .venv/bin/pytest -q -n auto -rP tests/server

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

screenshot: .venv/installed
	.venv/bin/python docs/screenshot.py

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv-frameworks/installed: tests/frameworks/requirements.txt
.venv-frameworks-older/installed: tests/frameworks/requirements-older.txt
.venv-frameworks/installed .venv-frameworks-older/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

$(NODE_MODULES)/installed: tests/frameworks/package.json
	cd tests/frameworks && npm install --no-package-lock --no-audit --no-fund --loglevel=error
	@touch $@

$(LLAMA)/bin/llama-server:
	micromamba create --yes --quiet --prefix $(CURDIR)/$(LLAMA) --channel conda-forge 'llama.cpp=9222=cpu*'

$(LLAMA)/tiny.gguf: tests/server/model.py tests/server/requirements.txt .venv/installed | $(LLAMA)/bin/llama-server
	.venv/bin/pip install --quiet --disable-pip-version-check --requirement tests/server/requirements.txt
	.venv/bin/python $< $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@
