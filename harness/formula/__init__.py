"""R's formula language in Python: text → syntax tree → terms → model frame → model matrix."""
