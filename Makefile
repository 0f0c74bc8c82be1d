# Each target first installs what it lacks, and leaves the package and the command in .venv.

PYTHON := .venv/bin/python
BUILD := build/release
CMAKE_DEFINES ?=

.PHONY: install demo test lint bench clean

install:
	@scripts/system-packages.sh build
	@test -x .venv/bin/pip || python3 -m venv .venv
	@$(PYTHON) -m pip install --quiet --disable-pip-version-check "scikit-build-core>=0.10" "nanobind>=2.4" "numpy>=1.26"
	@echo "Building Tilewright. The first build takes a few minutes."
	@$(PYTHON) -m pip install --quiet --disable-pip-version-check --no-build-isolation --no-deps . \
		--config-settings=build-dir=$(BUILD) $(CMAKE_DEFINES:%=--config-settings=cmake.define.%)

# The demo has a small example of its own for when its packages cannot be fetched.
demo: install
	@$(PYTHON) scripts/install_extra.py demo || true
	$(PYTHON) examples/classify.py

test: install
	@scripts/system-packages.sh test
	@$(PYTHON) scripts/install_extra.py test
	cmake -S . -B $(BUILD) -DTILEWRIGHT_TESTS=ON --log-level=WARNING
	cmake --build $(BUILD)
	ctest --test-dir $(BUILD) --output-on-failure
	$(PYTHON) -m pytest

lint: install
	@scripts/system-packages.sh test lint
	@$(PYTHON) scripts/install_extra.py test lint
	cmake -S . -B $(BUILD) -DTILEWRIGHT_TESTS=ON --log-level=WARNING
	$(PYTHON) scripts/lint.py

bench: install
	@$(PYTHON) scripts/install_extra.py bench
	$(PYTHON) bench/compare.py

clean:
	rm -rf build
