UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: install demo test test-slow check

install: $(BIN)/python
	@$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraint constraints.txt --editable ".[dev]"

demo: install
	@$(BIN)/biomezoo demo --out demo --overwrite

test: install
	$(BIN)/pytest -n auto --dist loadfile

test-slow: install
	$(BIN)/pytest -m slow -s

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# uv finds or downloads the Python named in .python-version.
$(BIN)/python: | $(UV)
	$(UV) venv --quiet .venv

# Run from / so that pyenv does not demand that Python just to install uv.
$(UV):
	cd / && python3 -m venv "$(CURDIR)/.tools"
	.tools/bin/python -m pip install --quiet uv
