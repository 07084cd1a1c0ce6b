"""Tracing, fast kernels, input checks and the platform. A reader of the core can skip these."""
