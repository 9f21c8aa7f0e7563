UV := .tools/bin/uv
BIN := .venv/bin

EXTRAS := dev

.PHONY: install demo notebooks reference bench accuracy test test-quick test-examples test-slow test-gpu check

install: $(BIN)/python
	@$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraint constraints.txt --editable ".[$(EXTRAS)]"

demo: install
	@$(BIN)/biomezoo demo --out demo --overwrite

test: install
	$(BIN)/pytest -n auto --dist loadfile

test-quick: install
	$(BIN)/pytest -m quick -n auto --dist loadfile

test-examples: install
	$(BIN)/pytest -m examples -n auto

test-slow: EXTRAS := dev,dask
test-slow: install
	$(BIN)/pytest -m slow -s

test-gpu: EXTRAS := dev,cuda
test-gpu: install
	$(BIN)/pytest -m gpu -s

notebooks: install
	$(BIN)/jupyter-execute --inplace notebooks/*.ipynb

reference: install
	$(BIN)/python tools/api_reference.py

bench: install
	$(BIN)/python benchmarks/bench.py $(ARGS)

accuracy: install
	$(BIN)/python benchmarks/accuracy.py $(or $(DATA),../shared/data) $(ARGS)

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
