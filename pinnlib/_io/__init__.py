"""Saved files and checkpoints."""
