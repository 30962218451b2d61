"""Renders a RunResult. Each output format has a module `as_FORMAT` with a function `render`."""

# Each format, and the file suffix that implies it.
FORMATS = {"table": ".txt", "json": ".json", "csv": ".csv", "markdown": ".md", "html": ".html"}
