# Each target installs what it needs into a virtual environment, with uv. uv finds or downloads the
# Python of .python-version. If uv is not on PATH, any PYTHON installs it.
PYTHON ?= python3
VENV ?= .venv
JOBS ?= 2

BIN := $(VENV)/bin
# The [cuda] extra needs an older numpy, so it has its own environment.
CUDA_VENV := $(VENV)-cuda
UV := $(or $(shell command -v uv),$(abspath $(VENV)-uv/bin/uv))
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
PACKAGES := shared client server cli
PROTOC := $(BIN)/python -m grpc_tools.protoc -Iproto \
	--plugin=$(BIN)/protoc-gen-mypy --plugin=$(BIN)/protoc-gen-mypy_grpc

define generate_stubs
	$(PROTOC) --python_out=$(1) --mypy_out=quiet:$(1) proto/sidecode_core/v1/*.proto
	$(PROTOC) --grpc_python_out=$(1) --mypy_grpc_out=quiet:$(1) proto/sidecode_core/v1/transfer.proto
endef

.PHONY: demo bench paper test test-cpu test-cuda gpu-check lint stubs fresh-stubs install-check

demo: $(VENV)/has-demo
	$(BIN)/sidecode demo

# As in `make bench BENCH='my-pairs --only pairs'`.
bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks.peers $(BENCH)

paper: $(VENV)/has-paper
	$(ONE_THREAD) $(BIN)/python -m experiments $(EXPERIMENTS)

# numba-cuda has no build for macOS.
test: test-cpu $(if $(filter Linux,$(shell uname)),test-cuda)

# As in `make test-cpu TESTS=tests/storage`.
test-cpu: $(VENV)/has-dev
	$(ONE_THREAD) $(BIN)/pytest --numprocesses=$(JOBS) --dist=loadfile --ignore=tests/gpu $(TESTS)

# Needs no GPU: the kernels run in numba's simulator, and are compiled.
test-cuda: $(CUDA_VENV)/has-cuda-test
	$(ONE_THREAD) $(CUDA_VENV)/bin/pytest tests/gpu

# With GPU_PYTHON, an interpreter that has the [gpu-check] extra's packages, nothing is installed.
gpu-check: export PYTHONPATH := $(subst $() ,:,$(abspath $(PACKAGES))):$(PYTHONPATH)
gpu-check: RUN := $(ONE_THREAD) $(or $(GPU_PYTHON),$(CUDA_VENV)/bin/python)
gpu-check: $(if $(GPU_PYTHON),,$(CUDA_VENV)/has-gpu-check)
	@$(RUN) -c 'from sidecode_core.device import obstacle; raise SystemExit(obstacle())'
	$(RUN) -m pytest tests/gpu/test_*_kernels.py
	$(RUN) benchmarks/gpu

lint: $(VENV)/has-dev fresh-stubs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

stubs: $(VENV)/has-dev
	$(call generate_stubs,shared)

fresh-stubs: $(VENV)/has-dev
	rm -rf $(VENV)/stubs && mkdir $(VENV)/stubs
	$(call generate_stubs,$(VENV)/stubs)
	@diff -r -x __init__.py -x __pycache__ shared/sidecode_core/v1 $(VENV)/stubs/sidecode_core/v1 \
		|| { echo 'The stubs are stale: run `make stubs`.'; exit 1; }

install-check: | $(UV)
	PATH="$$PATH:$(dir $(UV))" .ci/wheel-check
	PATH="$$PATH:$(dir $(UV))" .ci/install-check

# Outside this directory, where pyenv would fail on a .python-version that it has not installed.
$(UV):
	cd / && $(PYTHON) -m venv $(abspath $(VENV)-uv)
	$(VENV)-uv/bin/pip install --quiet --disable-pip-version-check uv

$(VENV)/pyvenv.cfg $(CUDA_VENV)/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear $(@D)

define install_extra
	$(UV) pip install --quiet --python $(@D) --editable '.[$*]'
	@touch $@
endef

$(VENV)/has-%: pyproject.toml $(VENV)/pyvenv.cfg
	$(install_extra)

$(CUDA_VENV)/has-%: pyproject.toml $(CUDA_VENV)/pyvenv.cfg
	$(install_extra)
