"""Geometry beyond boxes."""
