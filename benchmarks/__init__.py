"""Long runs and timings. Run each from the project's root: ``python -m benchmarks.<name>``."""
