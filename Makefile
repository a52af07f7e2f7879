# Each target installs what it needs. The Python environment is .venv, unless VENV names another.
VENV ?= $(CURDIR)/.venv
JOBS ?= $(shell nproc)
export DPUFORGE_SYSROOT ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/dpuforge/sysroot-arm64
export PATH := $(abspath $(VENV))/bin:$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

INSTALL = "$(VENV)/bin/python" -m pip install --quiet --no-build-isolation --no-deps . -Cbuild-dir=build \
	-Ccmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache
WITH_TESTS = -Ccmake.define.DPUFORGE_TESTS=ON -Ccmake.define.DPUFORGE_WERROR=ON
CXX_FILES = $(shell find * \( -name build -o -name site-packages \) -prune -o \
	\( -name '*.cc' -o -name '*.h' \) -print)

.PHONY: demo test lint format docs benchmark benchmark-pipeline benchmark-scaling wheel fuzz deb deb-arm64

demo:
	tools/scripts/setup demo "$(VENV)"
	$(INSTALL)
	python samples/resnet18_demo.py --output_dir=build/demo

test:
	tools/scripts/setup test "$(VENV)"
	$(INSTALL) $(WITH_TESTS)
	tools/scripts/setup cross
	tools/scripts/package arm64 build/arm64-test build/arm64-test -DCMAKE_CXX_FLAGS_RELEASE=-O0
	ctest --test-dir build --parallel $(JOBS) --output-on-failure
	python -m pytest

# After `make test`, whose build tells clang-tidy how to compile each file.
lint:
	tools/scripts/setup lint "$(VENV)"
	ruff check
	ruff format --check
	mypy
	clang-format-22 --dry-run --Werror $(CXX_FILES)
	printf '%s\n' $(filter %.cc,$(CXX_FILES)) | xargs -n 1 -P $(JOBS) clang-tidy-22 --quiet -p build

format:
	tools/scripts/setup lint "$(VENV)"
	ruff format
	clang-format-22 -i $(CXX_FILES)

docs:
	tools/scripts/setup build "$(VENV)"
	$(INSTALL)
	dpuforge ops --markdown >docs/operators.md

benchmark:
	tools/scripts/setup test "$(VENV)"
	$(INSTALL)
	$(CXX) -O2 tools/benchmarks/host_peak.cc -o build/host_peak
	python tools/benchmarks/host_vs_onnxruntime.py --peak=$$(build/host_peak) $(MODELS)
	python tools/benchmarks/host_vs_pytorch.py

benchmark-pipeline:
	tools/scripts/setup test "$(VENV)"
	$(INSTALL) $(WITH_TESTS)
	python tools/benchmarks/pipeline.py

benchmark-scaling:
	tools/scripts/setup test "$(VENV)"
	$(INSTALL)
	python tools/benchmarks/scaling.py

wheel:
	tools/scripts/setup wheel "$(VENV)"
	tools/scripts/wheel dist -Cbuild-dir=build -Ccmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache

fuzz:
	tools/scripts/setup fuzz "$(VENV)"
	$(INSTALL)
	for reader in assembly machine_code onnx pt2 xmodel; do tools/scripts/fuzz $$reader || exit; done

# The runtime alone, as a package in dist/: for this machine, or cross-compiled for a board.
deb:
	tools/scripts/setup runtime
	tools/scripts/package native build/native dist

deb-arm64:
	tools/scripts/setup cross
	tools/scripts/package arm64 build/arm64 dist
