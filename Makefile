# Each target first installs what it lacks, and leaves the package and the command in .venv.

PYTHON := .venv/bin/python
BUILD := build/release
CMAKE_DEFINES ?=
PIP := $(PYTHON) -m pip --quiet --disable-pip-version-check
PIP_BUILD := --no-build-isolation --no-deps . --config-settings=build-dir=$(BUILD) \
	$(CMAKE_DEFINES:%=--config-settings=cmake.define.%)
FUZZ_SECONDS ?= 1200

.PHONY: install demo test sanitize fuzz lint bench wheel clean

install:
	@scripts/system-packages.sh build
	@test -x .venv/bin/pip || python3 -m venv .venv
	@$(PIP) install "scikit-build-core>=0.10" "nanobind>=2.4" "numpy>=1.26"
	@echo "Building Tilewright. The first build takes a few minutes."
	@$(PIP) install $(PIP_BUILD)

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

# The repair copies LLVM and the other libraries into the wheel.
wheel: install
	@$(PYTHON) scripts/install_extra.py wheel
	rm -rf build/wheel
	$(PIP) wheel $(PIP_BUILD) --wheel-dir build/wheel
	PATH="$(CURDIR)/.venv/bin:$$PATH" auditwheel repair build/wheel/*.whl --wheel-dir dist

clean:
	rm -rf build
