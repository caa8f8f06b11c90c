PYTHON ?= python3
NODE_MODULES = tests/frameworks/node_modules

.PHONY: demo test test-heavy test-frameworks lint screenshot

demo: .venv-demo/installed
	@.venv-demo/bin/coldspot demo

test: .venv/installed
	.venv/bin/pytest -q -n auto -m 'not heavy'

test-heavy: .venv/installed
	.venv/bin/pytest -q -n auto -m heavy

test-frameworks: .venv/installed .venv-frameworks/installed $(NODE_MODULES)/installed
	FRAMEWORKS_PYTHON=$(CURDIR)/.venv-frameworks/bin/python .venv/bin/pytest -q -n auto tests/frameworks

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
	$(PYTHON) -m venv .venv-frameworks
	.venv-frameworks/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

$(NODE_MODULES)/installed: tests/frameworks/package.json
	cd tests/frameworks && npm install --no-package-lock --no-audit --no-fund --loglevel=error
	@touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@
