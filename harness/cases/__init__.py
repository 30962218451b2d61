"""Reads suite files, and builds a model from a case and its table."""
