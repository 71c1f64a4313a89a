PYTHON ?= python3
BIN := .venv/bin
ONE_IN ?= 30
NOTEBOOKS ?= notebooks/*.ipynb
ARM_TESTS := tests/targets tests/ir tests/programs tests/compiler tests/ops/copies \
	tests/ops/test_opinfos.py tests/core/test_subnormals.py tests/core/test_system.py
WINDOWS_TESTS := --ignore=tests/test_notebooks.py

.PHONY: demo docs notebooks notebook-outputs test test-quick test-deferred test-arm test-windows test-cuda lint bench conformance conformance-ops conformance-libraries clean

demo: .venv/.installed
	@$(BIN)/autobit demo

test: .venv/.installed
	$(BIN)/pytest -q -n auto

test-quick: .venv/.installed
	$(BIN)/pytest -q -n auto -m "not slow"

# A sample of the generated checks, with each sequence of calls deferred from its first repeat.
test-deferred: .venv/.installed
	AUTOBIT_DEFER=always $(BIN)/pytest -q -n auto tests/ops/test_opinfos.py \
		tests/test_random_programs.py --one-in $(ONE_IN)

# Under emulation. TESTS replaces the choice of tests.
test-arm: .venv/.installed
	$(BIN)/python tests/emulation.py arm -q -n auto --one-in 100 $(or $(TESTS),$(ARM_TESTS))

test-windows: .venv/.installed
	$(BIN)/python tests/emulation.py windows -q -n auto --one-in 20 $(or $(TESTS),$(WINDOWS_TESTS))

# It takes the machine's own Python, which has the CuPy that suits its driver.
test-cuda:
	$(PYTHON) -m pytest -q --on-gpu $(or $(TESTS),tests/targets/cuda)

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.installed
	$(BIN)/python docs/reference.py

notebooks: .venv/.notebook
	$(BIN)/jupyter lab notebooks

# A fixed cell name keeps the kernel's temporary paths out of the outputs.
notebook-outputs: .venv/.notebook
	IPYKERNEL_CELL_NAME=cell $(BIN)/jupyter nbconvert --execute --inplace $(NOTEBOOKS) \
		--ExecutePreprocessor.record_timing=False --Exporter.preprocessors=nbconvert.preprocessors.CoalesceStreamsPreprocessor

ifeq ($(SUITES),cuda)
bench:
	PYTHONPATH=$(CURDIR) $(PYTHON) benchmarks/on_gpu.py
else
# The peers get an environment of their own, so that the tests can never lean on them.
bench: .venv-peers/.installed $(if $(filter libraries,$(or $(SUITES),libraries)),.venv-libraries/.installed)
	.venv-peers/bin/python -m compileall -q autobit
	.venv-peers/bin/python benchmarks/run.py $(SUITES)
endif

# With OPS or LIBRARIES, only those.
conformance: $(if $(OPS),,conformance-libraries) $(if $(LIBRARIES),,conformance-ops)

conformance-libraries: .venv-libraries/.installed
	.venv-libraries/bin/python tests/conformance/libraries.py $(LIBRARIES)

conformance-ops: .venv-peers/.installed
	$(if $(OPS),,.venv-peers/bin/python tests/conformance/seeds.py)
	$(if $(OPS),,.venv-peers/bin/python tests/conformance/distributions.py)
	.venv-peers/bin/python tests/conformance/run.py $(OPS)

.venv/.installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	$(BIN)/python -m compileall -q autobit
	touch $@

.venv/.notebook: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[notebook]"
	touch $@

.venv-peers/.installed: setup.cfg Makefile
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --editable ".[mpi]" mpich torch==2.13.0 jax expecttest matplotlib
	touch $@

# It has no PyTorch. The side that needs one gets the peers', through build/pytorch.
.venv-libraries/.installed: .venv-peers/.installed tests/conformance/libraries.txt
	$(PYTHON) -m venv .venv-libraries
	.venv-libraries/bin/pip install --quiet --editable .
	.venv-libraries/bin/pip install --quiet --no-deps --requirement tests/conformance/libraries.txt
	rm -rf build/pytorch build/references
	mkdir -p build/pytorch
	ln -s $(CURDIR)/.venv-peers/lib/python*/site-packages/*torch* build/pytorch
	touch $@

clean:
	rm -rf .venv .venv-* build *.egg-info .*_cache
