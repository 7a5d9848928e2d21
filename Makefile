PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test

demo: .venv/installed-demo
	$(BIN)/python examples/contact_sheet.py out/contact-sheet.png

test: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest

.venv/installed-%: setup.cfg setup.py constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
