# conda env create -f environment.yml && conda activate pinnlib
name: pinnlib
channels:
  - conda-forge
dependencies:
  - python=3.15
  - pip
  # The rest is listed once, in pyproject.toml. conda-forge has no jaxlib for Windows.
  - pip:
      - --editable .[dev]
