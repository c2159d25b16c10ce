# Each target installs what it needs. docs/development.md describes them.

PYTHON ?= python3
SEEDS ?= 30000
SHARDED_SEEDS ?= 3000
SAME_BITS_SEEDS ?= 3000
FUZZ_SECONDS ?= 1200
JAX_RELEASES ?= 0.8.0 0.8.3 0.9.2 0.10.0 0.11.0 newest
FIT_GROUPS := rebuilt-fit xprof-trace tokamax-v6e tokamax-v5p sglang-v6e recipes reports other-recipes
RELEASE_TESTS := tests/conformance/release_test.py tests/conformance/async_test.py
BIN := $(CURDIR)/.venv/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
ON_TPU := $(BIN)/softtpu run --
BUILD_PACKAGES := g++ cmake ninja-build ccache libfmt-dev nlohmann-json3-dev libprotozero-dev libxxhash-dev \
                  libcereal-dev llvm-19-dev zlib1g-dev libzstd-dev lld-19 libgloo-dev
ARM_PACKAGES := cmake ninja-build ccache lld-19 g++-aarch64-linux-gnu qemu-user
ARM_ROOT := $(CURDIR)/build/arm-root
CXX_SOURCES = $(shell find src tests examples bench -name '*.cc' -o -name '*.c' -o -name '*.h')

# Packages are installed uncompiled, and without its bytecode JAX takes seconds more to import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo build test lint format bench bench-all estimates wheel conformance generated test-install \
        conformance-hosts test-harnesses test-hosts test-newest-jax test-abi test-clients test-sanitized \
        test-jax-releases test-threads test-arm test-projects test-pages fuzz configure unit-tests clean \
        test-slow check-release fit test-estimates serving-scores wheel-arm test-arm-jax

# Installs Python packages while it compiles. Debian's come first, since apt runs one at a time.
side_by_side = $(MAKE) --no-print-directory --jobs=2 $(1) .venv/$(2).installed

demo: configure .venv/bin/pip
	@$(call side_by_side,build,demo)
	$(BIN)/softtpu demo

configure:
	@.ci/install-packages $(BUILD_PACKAGES) libgtest-dev libgmock-dev
	@test -f build/build.ninja || cmake -B build -G Ninja -DSOFTTPU_TESTS=ON

build: configure
	cmake --build build --target tpu

unit-tests: configure
	cmake --build build

.venv/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "softtpu needs Python 3.11 or later: set PYTHON.")'
	@.ci/install-packages python3-venv
	$(PYTHON) -m venv .venv

# The package is installed in place, and finds the library in build/.
.venv/%.installed: pyproject.toml | .venv/bin/pip
	$(PIP) install --no-compile --config-settings=wheel.cmake=false --editable '.[$*]'
	@touch $@

test: configure .venv/bin/pip
	@.ci/install-packages llvm-19-tools
	@$(call side_by_side,unit-tests,dev)
	ctest --test-dir build --parallel 2 --output-on-failure
	$(BIN)/pytest -q -n auto

test-slow: unit-tests .venv/dev.installed
	$(BIN)/pytest -q -n auto -m slow

check-release:
	@.ci/check-release $(SUITES)

lint: configure .venv/dev.installed
	@.ci/install-packages clang-format-19 clang-tidy-22
	@clang-format-19 --dry-run --Werror $(CXX_SOURCES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	run-clang-tidy-22 -quiet -p build

format: .venv/dev.installed
	@.ci/install-packages clang-format-19
	@clang-format-19 -i $(CXX_SOURCES)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

# An older chip's rough logarithm sends a sampler down another path than the CPU backend's.
bench: build .venv/gpt2.installed
	$(BIN)/softtpu run --slice v6e-8 -- $(BIN)/python bench/run.py $(ONLY)

bench-all: bench
	$(ON_TPU) $(BIN)/python bench/run.py --ops
	$(ON_TPU) $(BIN)/python bench/run_cliffs.py
	$(ON_TPU) $(BIN)/python bench/run_limits.py
	$(ON_TPU) $(BIN)/python bench/run_sharded.py
	$(ON_TPU) $(BIN)/python bench/run_pallas.py
	$(BIN)/softtpu run --slice v5p-8 -- $(BIN)/python bench/run_sparse_cores.py
	$(ON_TPU) $(BIN)/python bench/run_diagnosis.py
	$(BIN)/python bench/advice.py
	$(BIN)/python bench/advice_record.py
	$(BIN)/softtpu run --slice v6e-8 --dry -- $(BIN)/python bench/run_clock.py
	JAX_NUM_CPU_DEVICES=1 $(BIN)/softtpu run --slice v5e-4 --hosts 4 -- $(BIN)/python bench/run_hosts.py
	JAX_NUM_CPU_DEVICES=4 $(BIN)/softtpu run --slice v5e-8 --hosts 2 -- $(BIN)/python bench/run_hosts.py

estimates: build .venv/dev.installed
	@.ci/install-packages git iproute2 python3-venv
	PYTHON=$(PYTHON) bench/estimates/run.sh collect $(ONLY) $(SAMPLE:%=--sample=%)
	bench/estimates/run.sh score $(ONLY)

fit: build .venv/dev.installed
	@.ci/install-packages git iproute2 python3-venv
	PYTHON=$(PYTHON) bench/estimates/run.sh collect $(FIT_GROUPS)
	bench/estimates/run.sh fit $(FIT_GROUPS)

serving-scores: build .venv/dev.installed
	@.ci/install-packages iproute2
	tests/outside/run.sh serving_scores $(ONLY)

# The held-out programs that need only JAX.
test-estimates: export ESTIMATES_CACHE := $(CURDIR)/build/estimates
test-estimates: export PYTHONPATH := $(CURDIR)/bench
test-estimates: build .venv/dev.installed
	rm -rf $(ESTIMATES_CACHE)
	$(BIN)/python -m estimates collect rebuilt-test
	$(BIN)/python -m estimates check rebuilt-test

# In a folder beside build/, and with its flags, ccache has all that `make build` compiled.
wheel test-install: export CXX := $(if $(filter default,$(origin CXX)),c++,$(CXX))
wheel test-install: export SKBUILD_BUILD_DIR := build-wheel
wheel test-install: export SKBUILD_CMAKE_DEFINE := SOFTTPU_WERROR=ON

wheel: | .venv/bin/pip
	@.ci/install-packages $(BUILD_PACKAGES)
	$(PIP) install auditwheel patchelf
	rm -rf build/wheel dist
	$(PIP) wheel --no-deps --wheel-dir build/wheel .
	PATH="$(BIN):$$PATH" auditwheel repair --wheel-dir dist build/wheel/*.whl

# Debian's arm64 packages, to compile against and to run in.
$(ARM_ROOT)/unpacked:
	rm -rf $(ARM_ROOT)
	.ci/debian-root $(ARM_ROOT) --variant=extract --architectures=arm64 --skip=check/qemu \
	  --include='$(filter %-dev,$(BUILD_PACKAGES)) libc6-dev libgtest-dev libgmock-dev python3'
	find $(ARM_ROOT) -lname '/*' -exec sh -c 'ln -sfn "$$0$$(readlink "$$1")" "$$1"' $(ARM_ROOT) {} \;
	touch $@

# Cross-compiles on x86-64. On an Arm machine, `make wheel` builds the same.
wheel-arm: $(ARM_ROOT)/unpacked | .venv/bin/pip
	@.ci/install-packages $(ARM_PACKAGES)
	$(PIP) install 'auditwheel>=6.8' patchelf
	rm -rf build/arm-unrepaired dist/aarch64
	_PYTHON_HOST_PLATFORM=linux_aarch64 SKBUILD_BUILD_DIR=build/arm-wheel \
	  CMAKE_TOOLCHAIN_FILE=$(CURDIR)/cmake/aarch64.cmake \
	  SKBUILD_CMAKE_DEFINE='SOFTTPU_WERROR=ON;CMAKE_SYSROOT=$(ARM_ROOT)' \
	  $(PIP) wheel --no-deps --wheel-dir build/arm-unrepaired .
	PATH="$(BIN):$$PATH" auditwheel repair --wheel-dir dist/aarch64 build/arm-unrepaired/*.whl \
	  --ldpaths $(ARM_ROOT)/usr/lib/aarch64-linux-gnu:$(ARM_ROOT)/lib/aarch64-linux-gnu:$(ARM_ROOT)/usr/lib

conformance: build
	tests/conformance/run.sh '$(JAX_SOURCE)' $(ONLY)

conformance-hosts: build .venv/dev.installed
	$(ON_TPU) $(BIN)/python tests/conformance/run_multiprocess.py '$(JAX_SOURCE)' $(ONLY)

generated: unit-tests .venv/dev.installed
	SEEDS=$(SEEDS) build/unit_tests --gtest_filter='GeneratedPrograms.*'
	SAME_BITS_SEEDS=$(SAME_BITS_SEEDS) $(BIN)/pytest -q -m "not long" tests/client/test_determinism.py
	SHARDED_SEEDS=$(SHARDED_SEEDS) $(BIN)/pytest -q -rP -n auto -m "not long" tests/client/test_generated_shardings.py

test-install: wheel
	PYTHON=$(PYTHON) tests/package/install_and_run_demo.sh dist/*.whl
	tests/package/demo_in_minimal_root.sh dist/*.whl

test-harnesses: build .venv/dev.installed
	HARNESS_SAMPLE=1 $(BIN)/pytest -q -n auto tests/client/test_harnesses.py

test-hosts: build .venv/dev.installed
	@.ci/install-packages iproute2
	$(BIN)/pytest -q -m long tests/client/test_hosts.py

test-pages: build .venv/pages.installed
	@.ci/install-packages chromium
	$(BIN)/pytest -q -m long tests/package/test_pages.py

test-newest-jax: build
	tests/conformance/jax_releases.sh '$(RELEASE_TESTS) tests/client/test_harnesses.py' newest

test-jax-releases: build
	tests/conformance/jax_releases.sh '$(RELEASE_TESTS)' $(JAX_RELEASES)

test-abi: configure .venv/dev.installed
	$(BIN)/python tests/abi/check_layouts.py

test-clients: build
	@.ci/install-packages iproute2
	tests/outside/run.sh $(ONLY)

test-sanitized: configure
	tests/classic/sanitize.sh

test-threads: configure .venv/dev.installed
	tests/runtime/sanitize_threads.sh

test-arm: $(ARM_ROOT)/unpacked
	@.ci/install-packages $(ARM_PACKAGES)
	tests/arm/run_cxx_tests.sh $(ARM_ROOT)

test-arm-jax: wheel-arm build .venv/dev.installed
	@.ci/install-packages qemu-user-static
	tests/arm/run_under_jax.sh $(ARM_ROOT) dist/aarch64/*.whl

test-projects: build
	@.ci/install-packages iproute2 python3-venv
	PYTHON=$(PYTHON) tests/projects/run.sh $(ONLY)

fuzz: build .venv/dev.installed
	@.ci/install-packages clang-19 libclang-rt-19-dev
	tests/fuzz/run.sh $(FUZZ_SECONDS) $(ONLY)

clean:
	rm -rf build build-wheel dist .venv
