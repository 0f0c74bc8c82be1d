# Each target first installs what it lacks, and leaves the package and the command in .venv.

PYTHON := .venv/bin/python
BUILD := build/release
CMAKE_DEFINES ?=
PIP_OPTIONS := --quiet --disable-pip-version-check
BUILD_NEEDS := "scikit-build-core>=0.10" "nanobind>=2.4"
# pip shows the build's progress only if it is verbose.
PIP_BUILD := --verbose --disable-pip-version-check --no-build-isolation --no-deps . \
	--config-settings=build-dir=$(BUILD) $(CMAKE_DEFINES:%=--config-settings=cmake.define.%)
# Each Python would pick the compiler that it was built with, and then share no object file.
COMPILERS := CC="$${CC:-cc}" CXX="$${CXX:-c++}"
ABI3_PYTHON := build/python3.12/bin/python
FUZZ_SECONDS ?= 1200

.PHONY: install demo test test-peers sanitize fuzz lint bench wheel check-wheel clean

install:
	@scripts/system-packages.sh build
	@test -x .venv/bin/pip || python3 -m venv .venv
	@$(PYTHON) -m pip install $(PIP_OPTIONS) $(BUILD_NEEDS) "ml_dtypes>=0.5" "numpy>=1.26"
	@echo "Building Tilewright. The first build takes a few minutes."
	@$(COMPILERS) $(PYTHON) -m pip install $(PIP_BUILD)

# The demo has a small example of its own for when its packages cannot be fetched.
demo: install
	@$(PYTHON) scripts/install_extra.py demo || true
	$(PYTHON) examples/classify.py

test: install
	@scripts/system-packages.sh test
	@$(PYTHON) scripts/install_extra.py test
	cmake -S . -B $(BUILD) -DTILEWRIGHT_TESTS=ON --log-level=WARNING
	cmake --build $(BUILD)
	ctest --test-dir $(BUILD) --output-on-failure --parallel 2
	$(PYTHON) -m pytest

# These peers take gigabytes and many minutes to install, so `make test` skips what needs them.
test-peers: install
	@scripts/system-packages.sh test browser
	@$(PYTHON) scripts/install_extra.py test browser llama tvm torch
	@$(PYTHON) -m pip download $(PIP_OPTIONS) --no-deps --dest build/peers llama-cpp-python
	$(PYTHON) -m pytest $$(grep -l importorskip tests/python/test_*.py)

# This build is slow, so it gets fewer random schedules, and compiles each model for one target.
sanitize:
	@scripts/system-packages.sh build test sanitize
	cmake --preset tsan --log-level=WARNING && cmake --build --preset tsan
	build/tsan/tests/runtime_tests --gtest_brief=1
	cmake --preset asan --log-level=WARNING && cmake --build --preset asan
	TILEWRIGHT_SEQUENCES=20 GTEST_FILTER='-*SameBits.With*:*SameBits.OnAArch64*' ctest --preset asan

fuzz: install
	@scripts/system-packages.sh test sanitize
	@$(PYTHON) scripts/install_extra.py test
	cmake --preset fuzz --log-level=WARNING && cmake --build --preset fuzz
	$(PYTHON) tests/fuzz/seeds.py build/corpus
	for folder in build/corpus/*; do \
		build/fuzz/tests/fuzz/$${folder##*/}_fuzzer $$folder -max_total_time=$(FUZZ_SECONDS) \
			-timeout=20 -artifact_prefix=build/ || exit; \
	done

lint: install
	@scripts/system-packages.sh test lint
	@$(PYTHON) scripts/install_extra.py test lint
	cmake -S . -B $(BUILD) -DTILEWRIGHT_TESTS=ON --log-level=WARNING
	$(PYTHON) scripts/lint.py

bench: install
	@$(PYTHON) scripts/install_extra.py bench
	$(PYTHON) bench/compare.py

# One wheel for Python 3.12 and later, and one for the Python in .venv. They share the build folder,
# so only the bindings are compiled twice. The repair copies in libzip and the other small libraries.
wheel: install
	@$(PYTHON) scripts/install_extra.py wheel
	@scripts/python-env.sh 3.12
	@$(ABI3_PYTHON) -m pip install $(PIP_OPTIONS) $(BUILD_NEEDS)
	rm -rf build/wheel dist/tilewright-*.whl
	$(COMPILERS) $(ABI3_PYTHON) -m pip wheel $(PIP_BUILD) --wheel-dir build/wheel
	$(COMPILERS) $(PYTHON) -m pip wheel $(PIP_BUILD) --wheel-dir build/wheel
	PATH="$(CURDIR)/.venv/bin:$$PATH" auditwheel repair build/wheel/*.whl --wheel-dir dist

# Needs ONNX=FILE and GGUF=FILE, the models for the README's examples.
check-wheel: wheel
	$(COMPILERS) $(PYTHON) scripts/check_wheels.py "$(ONNX)" "$(GGUF)" $(CMAKE_DEFINES:%=--define %)

clean:
	rm -rf build
