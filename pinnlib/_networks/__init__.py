"""The core, second of three: jets, layers, scaling and constraints."""
