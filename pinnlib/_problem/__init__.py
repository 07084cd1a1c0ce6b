"""The core, first of three: places, the names that a residual may take, terms and problems."""
