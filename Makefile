# Needs only Python 3.11 or later and make. Each target first installs what it needs into .venv.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
BENCH = $(BIN)/python -m benchmarks
# Every worker process would otherwise compile Dask and pandas again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test bench bench-export bench-corpus bench-language bench-quality bench-metadata bench-release bench-curate bench-curate-quality bench-curate-duplicates bench-fetch bench-cluster bench-search bench-reduce bench-budget bench-reuse bench-mix bench-classifier bench-decontaminate bench-curate-growth growth soak check-pywb check-models check-install train

run: $(VENV)/.run
	$(BIN)/python -m ccrawl_dask run conf/recovery.yaml

# FLAGS=--slow adds the slowest tests, such as those with separate workers. Run them before a release.
test: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2 --dist loadfile $(FLAGS)

# DATA holds the labelled pages. PAGES may instead be any folder of WARC files.
DATA ?= $(or $(CCRAWL_DASK_TEST_DATA),../shared/data)
PAGES ?= $(DATA)
# Flags for a benchmark that is one command, such as FLAGS="--count 2000 --runs 1".
FLAGS ?=

bench: bench-export bench-quality

bench-export: $(VENV)/.dev
	$(BENCH).export "$(PAGES)" $(FLAGS)

bench-corpus: $(VENV)/.dev
	$(BENCH).corpus "$(PAGES)" $(FLAGS)

bench-language: $(VENV)/.dev
	$(BENCH).rare_language "$(PAGES)" $(FLAGS)

bench-quality: $(VENV)/.dev
	$(BENCH).quality --data "$(DATA)" $(FLAGS)

bench-metadata: $(VENV)/.dev
	$(BENCH).metadata --data "$(DATA)"

# OLD is another checkout of this package, to compare with this one.
bench-release: $(VENV)/.dev
	$(BENCH).releases "$(OLD)" . "$(PAGES)" $(FLAGS)

bench-curate-quality: $(VENV)/.dev
	$(BENCH).curate_quality --data "$(DATA)" $(FLAGS)

bench-classifier: $(VENV)/.dev
	$(BENCH).classifier --data "$(DATA)" $(FLAGS)

bench-fetch: $(VENV)/.dev
	$(BENCH).fetch $(FLAGS)

bench-cluster: $(VENV)/.dev
	$(BENCH).driver
	$(BENCH).s3_budget

bench-search: $(VENV)/.dev
	$(BENCH).startup
	$(BENCH).columnar
	$(BENCH).url_list

RECORDS ?= 2M 5M 20M
bench-reduce: $(VENV)/.dev
	$(BENCH).reduce --records $(RECORDS) $(FLAGS)

bench-curate-duplicates: $(VENV)/.dev
	$(BENCH).curate_duplicates --data "$(DATA)" $(FLAGS)

bench-decontaminate: $(VENV)/.dev
	$(BENCH).decontaminate --data "$(DATA)" $(FLAGS)

bench-curate-growth: $(VENV)/.dev
	$(BENCH).curate_growth $(FLAGS)

bench-curate: $(VENV)/.dev
	$(BENCH).curate "$(PAGES)" $(FLAGS)

bench-budget: $(VENV)/.dev
	$(BENCH).budget $(FLAGS)

bench-reuse: $(VENV)/.dev
	$(BENCH).reuse $(FLAGS)

bench-mix: $(VENV)/.dev
	$(BENCH).mix $(FLAGS)

growth: $(VENV)/.dev
	$(BENCH).growth $(FLAGS)

soak: $(VENV)/.dev
	$(BENCH).soak $(FLAGS)

check-pywb: $(VENV)/.dev
	$(BENCH).pywb_check

check-models: $(VENV)-models/.models
	$(VENV)-models/bin/python -m benchmarks.models_check

# PYTHONS names the interpreters to install into.
PYTHONS ?= python3.11 python3.13
check-install: $(VENV)/.dev
	$(BENCH).install_check $(PYTHONS)

train: $(VENV)/.dev
	$(BIN)/python -m training "$(DATA)"

# uv, because it installs the test tools in seconds where pip takes minutes.
$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/.run: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[dev]"
	touch $@ $(VENV)/.run

# PyTorch is large, so it has an environment of its own. pip's own settings choose between its CPU and CUDA builds.
$(VENV)-models/.models: pyproject.toml | $(BIN)/uv
	$(PYTHON) -m venv $(VENV)-models
	$(VENV)-models/bin/python -m pip install --quiet torch==2.13.0
	$(BIN)/uv pip install --quiet --python $(VENV)-models/bin/python --editable ".[models]"
	touch $@
