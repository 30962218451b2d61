"""The types that describe a fitted model of any class, and a difference between two of them."""
