# Each target does its own set-up. Everything that it makes goes in .venv/, build/ and results/.
PYTHON ?= python3
JOBS ?= $(shell nproc)

VENV := .venv
HARNESS := $(VENV)/bin/ctfs-harness
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

# What the tests need from Debian.
PACKAGES := g++ libpmem-dev libpmemobj-dev valgrind clang binutils libgtest-dev qemu-system-x86 cpio e2fsprogs
PACKAGES += chromium git pkg-config
PACKAGES += fio libleveldb-dev sqlite3 maven liblmdb-dev lmdb-utils rsync rust-coreutils
SLOW_TEST_PACKAGES := golang-go llvm rustc
SLOW_TEST_PACKAGES += dnf dnf-plugins-core createrepo-c rpm gnupg

FEW_MUTANTS := no-fence-data-size pswap-not-recovered rename-drops-old-first
NATIVE := ref-impl crashgen workloads tests
# The saved logs name lines of the programs in tests/pmemcheck, so those stay as they are.
NATIVE_UNITS = $(filter-out tests/pmemcheck/%,$(shell find $(NATIVE) -name '*.c' -o -name '*.cpp'))
NATIVE_HEADERS = $(shell find $(NATIVE) -name '*.h')
# The module and the pintool need headers of their own.
USER_SPACE_UNITS = $(filter-out ref-impl/kmod/% crashgen/record/pin/%,$(NATIVE_UNITS))

CTEST := ctest --output-on-failure --no-tests=error --parallel $(JOBS)
# A file's tests share builds and guests, so they stay together. Memory for guests caps the workers.
PYTEST := $(VENV)/bin/pytest --numprocesses $(JOBS) --maxprocesses 2 --dist loadfile --no-loadscope-reorder
TIDY = $(VENV)/bin/python scripts/tidy.py --build build/lint --jobs $(JOBS)
PIP_INSTALL := $(VENV)/bin/pip install --quiet --disable-pip-version-check --editable
TIMED := scripts/timed
SANITIZE_sanitized := address,undefined

.NOTPARALLEL:
.PHONY: demo setup test test-root test-full lint lint-user-space lint-module lint-deep format clean
.PHONY: packages bytecode

demo: $(VENV)/.installed
	$(HARNESS) crash --workload append

setup: packages $(VENV)/.installed-lint
	@scripts/need-packages $(SLOW_TEST_PACKAGES)

test test-root test-full lint-module: export CTFS_HARNESS_CACHE ?= $(CURDIR)/build/cache
# The tests are of the tree as it stands, so what is not yet committed counts as no change.
test test-root test-full: export CTFS_HARNESS_BASELINE := $(CURDIR)/ref-impl

test: build-plain build-sanitized bytecode
	$(TIMED) ctest-plain $(CTEST) --test-dir build/plain --label-exclude slow
	$(TIMED) ctest-sanitized $(CTEST) --test-dir build/sanitized --label-exclude slow
	$(TIMED) pytest $(PYTEST) -m 'not slow' --durations 15
	$(TIMED) seq1 $(HARNESS) crash --suite seq1 --out build/results/seq1
	$(TIMED) mutants $(HARNESS) mutants $(FEW_MUTANTS:%=--mutant %) --out build/results/few-mutants

# For root, after an ordinary user's `make test`: the tests that were skipped there. It builds nothing.
test-root:
	for log in $(wildcard build/*/Testing/Temporary/LastTestsDisabled.log); do \
		build=$$PWD/$${log%/Testing/*}; cut -d: -f2- $$log > "$$build/skipped.txt"; \
		$(CTEST) --test-dir "$$build" --tests-from-file "$$build/skipped.txt" || exit; \
	done
	$(VENV)/bin/pytest -m 'root and not slow'

test-full: setup build-plain build-sanitized bytecode
	$(CTEST) --test-dir build/plain
	$(CTEST) --test-dir build/sanitized
	$(PYTEST) --timeout 0
	for model in adr eadr; do \
		$(HARNESS) crash --model $$model --suite standard --suite seq2 --suite life \
			--suite random --out build/results/$$model && \
		$(HARNESS) crash --model $$model --suite seq3 --sample 5% \
			--out build/results/seq3-$$model || exit; \
	done
	$(HARNESS) crash --suite seq1 --pruning-audit --out build/results/pruning-audit
	$(HARNESS) mutants --out build/results/mutants
	$(HARNESS) mutants --generated --skip-known-gaps --out build/results/generated
	$(MAKE) lint-deep

lint: lint-user-space lint-module

# The linters have a build folder of their own, so that they can run beside the tests.
lint-user-space: $(VENV)/.installed-lint configure-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(TIMED) mypy $(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache --no-logo
	@$(TIMED) clang-format $(VENV)/bin/clang-format --dry-run --Werror $(NATIVE_UNITS) $(NATIVE_HEADERS)
	@$(TIMED) clang-tidy $(TIDY) $(USER_SPACE_UNITS)

lint-module: $(VENV)/.installed-lint packages
	$(TIMED) clang-tidy-module $(VENV)/bin/python scripts/tidy_module.py

lint-deep: $(VENV)/.installed-lint configure-lint
	@$(TIMED) clang-tidy-deep $(TIDY) --deep $(USER_SPACE_UNITS)

format: $(VENV)/.installed-lint
	$(VENV)/bin/ruff format .
	@$(VENV)/bin/clang-format -i $(NATIVE_UNITS) $(NATIVE_HEADERS)

clean:
	rm -rf build dist

packages:
	@scripts/need-packages $(PACKAGES)

# Tests start the harness hundreds of times. Under PYTHONDONTWRITEBYTECODE each start would compile it.
bytecode: $(VENV)/.installed-test
	@$(VENV)/bin/python -m compileall -q harness reports

configure-%: packages $(VENV)/.installed-test
	$(VENV)/bin/cmake -GNinja -S . -B build/$* --log-level=WARNING -DCTFS_TESTS=ON \
		-DCTFS_WERROR=ON -DCTFS_SANITIZE=$(SANITIZE_$*)

build-%: configure-%
	$(TIMED) $@ $(VENV)/bin/cmake --build build/$* --parallel $(JOBS)

$(VENV)/bin/pip:
	@scripts/make-venv '$(PYTHON)' $(VENV)

# Each stamp stands for those before it as well.
$(VENV)/.installed: pyproject.toml setup.py | $(VENV)/bin/pip
	$(PIP_INSTALL) .
	@touch $@

$(VENV)/.installed-test: pyproject.toml setup.py | $(VENV)/bin/pip
	$(TIMED) pip $(PIP_INSTALL) '.[test]'
	@touch $(VENV)/.installed $@

$(VENV)/.installed-lint: pyproject.toml setup.py | $(VENV)/bin/pip
	$(TIMED) pip $(PIP_INSTALL) '.[test,lint]'
	@touch $(VENV)/.installed $(VENV)/.installed-test $@
