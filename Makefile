PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-quick lint bench clean

demo: .venv/.installed
	@$(BIN)/autobit demo

test: .venv/.installed
	$(BIN)/pytest -q -n auto

test-quick: .venv/.installed
	$(BIN)/pytest -q -n auto -m "not slow"

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peers get an environment of their own, so that the tests can never lean on them.
bench: .venv-peers/.installed
	.venv-peers/bin/python -m compileall -q autobit
	.venv-peers/bin/python benchmarks/run.py $(SUITES)

.venv/.installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	$(BIN)/python -m compileall -q autobit
	touch $@

.venv-peers/.installed: setup.cfg
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --editable . torch==2.13.0 jax
	touch $@

clean:
	rm -rf .venv .venv-peers build *.egg-info .*_cache
