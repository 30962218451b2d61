"""For each library, the functions that read the results of calls after a fit. Each is imported at its first call."""
