# Each target installs what it needs. The Python environment is the active one, or else .venv.
VENV ?= $(or $(VIRTUAL_ENV),$(CURDIR)/.venv)
JOBS ?= $(shell nproc)
export PATH := $(VENV)/bin:$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

INSTALL = python -m pip install --quiet --no-build-isolation --no-deps . -Cbuild-dir=build \
	-Ccmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache
CXX_FILES = $(shell git ls-files '*.cc' '*.h')

.PHONY: demo test lint format benchmark

demo:
	scripts/setup demo "$(VENV)"
	$(INSTALL)
	python samples/resnet18_demo.py --output_dir=build/demo

test:
	scripts/setup test "$(VENV)"
	$(INSTALL) -Ccmake.define.DPUFORGE_TESTS=ON -Ccmake.define.DPUFORGE_WERROR=ON
	ctest --test-dir build --parallel $(JOBS) --output-on-failure
	python -m pytest

# After `make test`, whose build tells clang-tidy how to compile each file.
lint:
	scripts/setup lint "$(VENV)"
	ruff check
	ruff format --check
	mypy
	clang-format-22 --dry-run --Werror $(CXX_FILES)
	printf '%s\n' $(filter %.cc,$(CXX_FILES)) | xargs -n 1 -P $(JOBS) clang-tidy-22 --quiet -p build

format:
	scripts/setup lint "$(VENV)"
	ruff format
	clang-format-22 -i $(CXX_FILES)

benchmark:
	scripts/setup demo "$(VENV)"
	$(INSTALL)
	python benchmarks/host_vs_pytorch.py
