"""Fit cases in R and in the engines, and compare each engine's fit with R's."""
