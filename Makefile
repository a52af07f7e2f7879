# Each target installs what it needs. The Python environment is .venv, unless VENV names another.
VENV ?= $(CURDIR)/.venv
JOBS ?= $(shell env -u OMP_NUM_THREADS nproc)
export DPUFORGE_BOARD_KIT ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/dpuforge/board
export PATH := $(abspath $(VENV))/bin:$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

# With `EDITABLE=`, the tests run a copy of the package, as a user gets it.
EDITABLE ?= --editable
INSTALL = "$(VENV)/bin/python" -m pip install --quiet --no-build-isolation --no-deps -Cbuild-dir=build
WITH_CCACHE = -Ccmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache
PYTEST = OMP_NUM_THREADS=1 python -m pytest --numprocesses=$(JOBS) --dist=worksteal
CXX_FILES = $(shell find * \( -name build -o -name site-packages \) -prune -o \
	\( -name '*.cc' -o -name '*.h' \) -print)

.NOTPARALLEL:
.PHONY: demo develop test test-slow test-all test-asan test-gcc11 lint format docs benchmark \
	benchmark-frame benchmark-pipeline benchmark-scaling wheel fuzz deb board deb-arm64

demo:
	tools/scripts/setup demo "$(VENV)"
	$(INSTALL) $(WITH_CCACHE) .
	python samples/detector_demo.py --output_dir=build/demo

# Edits in Python are then live, and those in C++ need this again.
develop:
	tools/scripts/setup test "$(VENV)"
	$(INSTALL) -Ccmake.args=--preset=dev $(EDITABLE) .
	ln -sf ../../build/python/_core.pyi python/dpuforge/

test: develop
	ctest --preset=quick --parallel $(JOBS)
	$(PYTEST) -m 'not slow'

test-slow: develop
	tools/scripts/setup cross
	tools/scripts/board build/board-test build/board-test/dist -DDPUFORGE_BOARD_TESTS=ON \
		-DDPUFORGE_BOARD_PYTHONS=3.9
	tools/scripts/sysroot "$(DPUFORGE_BOARD_KIT)/xrt" libxrt1
	ctest --preset=slow --parallel $(JOBS)
	$(PYTEST) -m slow

test-all: test test-slow

test-asan:
	tools/scripts/setup test "$(VENV)"
	tools/scripts/asan --numprocesses=$(JOBS)

# The oldest compiler that we support, Ubuntu 22.04's. It has only to build, so it need not optimise.
test-gcc11:
	tools/scripts/setup gcc11
	cmake -S . -B build/gcc11 -G Ninja -DCMAKE_CXX_COMPILER=g++-11 -DCMAKE_BUILD_TYPE=None \
		-DCMAKE_CXX_COMPILER_LAUNCHER=ccache
	cmake --build build/gcc11

# After `make develop`, whose build has the stub for mypy and the compiler's flags for clang-tidy.
lint:
	tools/scripts/setup lint "$(VENV)"
	ruff check
	ruff format --check
	mypy
	clang-format --dry-run --Werror $(CXX_FILES)
	printf '%s\n' $(filter %.cc,$(CXX_FILES)) | xargs -n 1 -P $(JOBS) clang-tidy --quiet -p build

format:
	tools/scripts/setup lint "$(VENV)"
	ruff format
	clang-format -i $(CXX_FILES)

docs: develop
	dpuforge ops --markdown >docs/operators.md

benchmark: develop
	python tools/benchmarks/host_vs_onnxruntime.py $(MODELS)
	python tools/benchmarks/host_vs_pytorch.py

benchmark-frame benchmark-pipeline benchmark-scaling: benchmark-%: develop
	python tools/benchmarks/$*.py

wheel:
	tools/scripts/setup wheel "$(VENV)"
	tools/scripts/wheel dist -Cbuild-dir=build $(WITH_CCACHE)

fuzz: develop
	tools/scripts/setup fuzz
	for reader in assembly machine_code onnx pt2 tflite xmodel; do tools/scripts/fuzz $$reader || exit; done

# The runtime alone, in dist/: for this machine, or cross-compiled for every board image.
deb:
	tools/scripts/setup runtime
	tools/scripts/package build/native dist

board deb-arm64:
	tools/scripts/setup cross
	tools/scripts/board build/board dist
