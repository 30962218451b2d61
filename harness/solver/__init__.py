"""Least squares and IRLS, and the formula of every statistic of an `lm` or a `glm`."""
