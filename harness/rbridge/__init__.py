"""R in a process of its own. Nothing here imports numpy, so R can start while numpy loads."""
