# Each target sets up its own environment in .venv, from uv.lock. uv itself goes into .uv.
UV := .uv/bin/uv
RUN := $(UV) run --locked
TOOL := PYTHONPATH=. $(RUN) python book/_tools
PYTEST := $(RUN) pytest -n 2 --dist loadgroup --no-loadscope-reorder
CHAPTERS ?= $(wildcard book/*.ipynb)

.PHONY: book test unit lint chapters address colab installs mutations stale

book: $(UV)
	$(RUN) jupyter-book build . --warningiserror --nitpick --keep-going

# Chapters and tests share one queue, so that no core waits between them.
test: book
	$(PYTEST) --nbval-lax --nbval-current-env --nbval-sanitize-with book/_tools/sanitize.cfg \
		--durations 20 $(CHAPTERS) tests

unit: $(UV)
	$(PYTEST) --ignore tests/book

lint: $(UV)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

# Run chapters again and save their outputs: make chapters CHAPTERS=book/first_pinn.ipynb
chapters: $(UV)
	$(TOOL)/execute.py $(CHAPTERS)

colab: $(UV)
	$(TOOL)/like_colab.py $(UV) $(CHAPTERS)

installs: book
	$(TOOL)/installs.py $(UV)

mutations: $(UV)
	$(TOOL)/mutations.py

# List the stored outputs and studies whose code has changed since they were made.
stale: $(UV)
	$(TOOL)/stale.py

# Where the project is published: make address URL=https://github.com/OWNER/REPO
address: $(UV)
	$(TOOL)/address.py "$(URL)"

$(UV):
	python3 -m venv .uv
	.uv/bin/python -m pip install --quiet "uv>=0.14"
