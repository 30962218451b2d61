"""Capture the models of an R script and of its Python port, match them, and compare each pair."""
