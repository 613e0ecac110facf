# Needs only Python 3.11 or newer, and make. PYTHON=... chooses the interpreter; ARGS=... passes flags on.

BIN := .venv/bin
PYTHONS := $(if $(PYTHON),$(PYTHON),python3 python3.14 python3.13 python3.12 python3.11 python)
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --custom-compile-command 'make pins'

.PHONY: help demo test test-fast test-extended test-netbox test-vm bench screenshots lint install pins openapi

help:
	@echo "make demo      Run Ironyard with a lab and a fleet; its data is in .data/ (ARGS='--port 8080')"
	@echo "make test      Run all tests but those of test-extended, test-netbox and test-vm (ARGS='tests/deploy -x', or ARGS='-m lab')"
	@echo "make test-fast Run the tests that need only PostgreSQL (ARGS='tests/inventory -x')"
	@echo "make test-extended  Run the long tests: faults at each step, whole installations, other Ironics, every page"
	@echo "make test-netbox  Run the sync against a real NetBox; it installs and migrates that once, in some minutes"
	@echo "make test-vm   Run the tests on virtual machines; it builds their images once (IRONYARD_LAB_KVM=1 for KVM)"
	@echo "make bench     Measure Ironyard against plain scripts (ARGS=--quick, or ARGS='find pages')"
	@echo "make screenshots  Retake the pictures in docs/images from a new demo"
	@echo "make lint      Check style, types, import rules and migrations"
	@echo "make install   Only set up .venv, with the development tools"
	@echo "make pins      Bring requirements/ in line with pyproject.toml (ARGS=--upgrade)"
	@echo "make openapi   Rewrite docs/openapi.json and the command's description from the code"

demo: .venv/demo.installed
	@exec $(BIN)/ironyard demo --data-dir .data $(ARGS)

# The tests start hundreds of processes. Where Python may write no bytecode, each would compile the source anew.
test: .venv/dev.installed
	@$(BIN)/python -m compileall -q console deploy inventory workflows
	@$(BIN)/python -m deploy.embedded.programs
	@$(BIN)/python -m deploy.lab.oldest_release
	$(BIN)/pytest $(if $(ARGS),$(ARGS),-m 'not extended' --numprocesses 2 --dist loadgroup)

test-extended:
	@$(MAKE) --no-print-directory test ARGS="-m 'extended and not long' $(if $(ARGS),$(ARGS),--numprocesses 2 --dist loadgroup)"

test-netbox: .venv/dev.installed
	@$(BIN)/python -m deploy.lab.real_netbox
	$(BIN)/pytest tests/workflows/test_real_netbox.py $(ARGS)

test-fast: .venv/dev.installed
	$(BIN)/pytest -m fast $(if $(ARGS),$(ARGS),--numprocesses 2 --dist worksteal)

test-vm: .venv/dev.installed
	@$(BIN)/python -m compileall -q console deploy inventory workflows
	@$(BIN)/ironyard lab build
	@$(BIN)/python -m deploy.embedded.programs
	$(BIN)/pytest tests/vm --verbose --timeout 3600 $(ARGS)

bench: .venv/dev.installed
	@$(BIN)/python -m compileall -q console deploy inventory workflows
	@$(BIN)/python -m deploy.embedded.programs
	@exec $(BIN)/python -m tests.bench $(ARGS)

screenshots: .venv/dev.installed
	@$(BIN)/python -m compileall -q console deploy inventory workflows
	@$(BIN)/python -m deploy.embedded.programs
	@exec $(BIN)/python -m tests.screenshots $(ARGS)

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run

install: .venv/dev.installed

pins: | .venv/dev.installed
	$(COMPILE) pyproject.toml --extra lab --output-file requirements/demo.txt $(ARGS)
	$(COMPILE) --group dev --constraint requirements/demo.txt --output-file requirements/dev.txt $(ARGS)
	$(COMPILE) --group agent --no-universal --python-platform x86_64-manylinux_2_34 \
		--output-file deploy/lab/vm/guest/agent-requirements.txt $(ARGS)
	$(COMPILE) deploy/lab/pins/ironic-2023.1.in --exclude-newer 2025-02-01T00:00:00Z \
		--output-file deploy/lab/pins/ironic-2023.1.txt $(ARGS)
	$(COMPILE:3.11=3.12) deploy/lab/pins/netbox.in --no-emit-package psycopg-c --output-file deploy/lab/pins/netbox.txt $(ARGS)

openapi: .venv/dev.installed
	$(BIN)/python manage.py spectacular --validate --fail-on-warn --format openapi-json --file docs/openapi.json
	$(BIN)/python -m deploy.cli.client.generate

# pip rather than uv, because it follows the index and certificates that the user has already configured.
.venv/demo.installed: requirements/demo.txt pyproject.toml | $(BIN)/pip
	@echo "Installing Python packages into .venv (once; about a minute)"
	$(BIN)/python -m pip install --disable-pip-version-check --no-deps --requirement $< --editable .
	@touch $@

.venv/dev.installed: requirements/dev.txt | .venv/demo.installed
	$(BIN)/python -m pip install --disable-pip-version-check --no-deps --requirement $<
	@touch $@

$(BIN)/pip:
	@recent=; \
	for python in $(PYTHONS); do \
		"$$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || continue; \
		recent=$$python; \
		"$$python" -c 'import ensurepip' 2>/dev/null || continue; \
		echo "Creating .venv with $$("$$python" --version)"; \
		exec "$$python" -m venv .venv; \
	done; \
	if [ -n "$$recent" ]; then \
		echo "$$recent cannot create a virtual environment: it has no ensurepip." \
			"On Debian or Ubuntu, run: sudo apt install python3-venv" >&2; \
	else \
		echo "Found no Python 3.11 or newer (tried: $(PYTHONS)). Install one, or name it: make PYTHON=/path/to/python" >&2; \
	fi; \
	exit 1
