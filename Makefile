# Each target installs what it needs into .venv. All you need is make and Python 3.11 or later.

PYTHON ?= python3
OLDEST_PYTHON ?= 3.11
NEWEST_PYTHON ?= 3.15
TESTS ?= tests
MODEL ?= local:
BIN := .venv/bin

# Many tests start Python, which would compile drover anew each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test oldest newest integration postgres cloudflare codemode bench lint docs
.NOTPARALLEL:

demo: .venv/.has-local
	@$(BIN)/python examples/demo.py "$(MODEL)"

test: .venv/.has-local .venv/.has-test
	$(BIN)/python -m pytest -q -n auto

# The same tests at each end of what drover supports. uv finds that Python, or downloads it.
oldest: VERSIONS := --python $(OLDEST_PYTHON) --resolution lowest-direct
newest: VERSIONS := --python $(NEWEST_PYTHON) --resolution highest
oldest newest: .venv/.has-uv
	$(BIN)/uv run --quiet --isolated --no-project --compile-bytecode $(VERSIONS) \
		--with-editable ".[local,test]" python -m pytest -q -n auto $(TESTS)

# Downloads the real model, and needs llama-server on PATH or in LLAMA_SERVER, and bwrap, ip, npm and chromium.
integration: .venv/.has-local .venv/.has-test .venv/.has-integration
	$(BIN)/python -m pytest -q -n 2 --dist loadfile -m integration --timeout 600

# Starts its own PostgreSQL and PgBouncer. As root on Debian, it installs them if they are missing.
postgres: .venv/.has-test
	$(BIN)/python -m pytest -q -n 2 -m postgres

# Bundles for workerd and starts it. Needs Node.js and npm, from which it gets workerd and Pyodide.
cloudflare: .venv/.has-test
	$(BIN)/python -m pytest -q -n 2 --dist loadfile -m cloudflare --timeout 300

# One suite on both executors of Code Mode. Needs what `cloudflare` does.
codemode: .venv/.has-test
	$(BIN)/python -m pytest -q -m codemode --timeout 300

# The first two tables of docs/speed.md, against a loopback provider. Run it on a quiet machine.
bench: .venv/.has-test
	$(BIN)/python -m tests.bench.workloads
	@echo
	$(BIN)/python -m tests.bench.matrix

lint: .venv/.has-local .venv/.has-test .venv/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.has-docs
	$(BIN)/mkdocs build --strict

# One stamp for each extra. A .venv that another tool made may have no pip.
.venv/.has-%: pyproject.toml | $(BIN)/python
	@echo "Installing the $* extra into .venv"
	@$(BIN)/python -c "import pip" 2>/dev/null || $(BIN)/python -m ensurepip >/dev/null
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Set PYTHON to Python 3.11 or later.")'
	$(PYTHON) -m venv .venv
