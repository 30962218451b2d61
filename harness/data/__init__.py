"""Reads a file or data frame into typed columns. A table is parsed once, and every engine gets the same columns."""
