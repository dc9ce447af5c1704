# `make run` and `make test` set up all that they need, in .venv.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# uv is about ten times as fast as pip, but does not read pip's settings: `make run INSTALLER=pip`.
INSTALLER ?= uv
INSTALL_uv := $(BIN)/uv pip install --quiet --python $(BIN)/python
INSTALL_pip := $(PIP)
INSTALL := $(INSTALL_$(INSTALLER)) -c constraints.txt
# uv compiles nothing. With this variable set, every process would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint local-model bench

run: .venv/.base
	@echo "The example: an assistant drafts replies to 60 support tickets from the product's"
	@echo "docs. Its replies are a small model's, recorded, so this needs no key."
	@echo
	$(BIN)/evalconf run --tier regression
	@echo
	@echo "Start with ticket T-48213. A customer on the Pro plan was once told 39 € a seat,"
	@echo "where 45 € is right. See whether the assistant gets it right:"
	@echo "  $(BIN)/evalconf show --case T-48213"

test: .venv/.dev
	$(BIN)/pytest -q -n auto --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

local-model:
	$(PYTHON) scripts/local_model.py

bench: .venv/.bench
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/pip
	$(PIP) uv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/$(INSTALLER)
	$(INSTALL) -e .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/$(INSTALLER)
	$(INSTALL) -e '.[dev]'
	@touch $@ .venv/.base

.venv/.bench: pyproject.toml constraints.txt | $(BIN)/$(INSTALLER)
	$(INSTALL) -e . -r benchmarks/requirements.txt
	@touch $@ .venv/.base
