"""The diagnosis of `lm` and `glm`: a cause is proved by recomputing the value under it."""
