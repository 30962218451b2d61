"""Describes the call with which a generated script reads a data file without r2check."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class ReaderSpec:
    """A call that returns a pandas frame: `function(path, **options)[item]`."""

    function: str
    path: Path
    options: Mapping[str, object] = field(default_factory=dict)
    item: str | int | None = None
    # "cells" are untyped text, for which the call needs parsing options. The other formats store their column types.
    content_kind: Literal["cells", "typed columns", "R vectors"] = "typed columns"
    column_selection_option: str = (
        ""  # the parameter that selects columns, so that an unused column cannot raise an error
    )

    def format_call(self, **extra_options: object) -> str:
        """Return the source code of the call on a variable named `path`, with `extra_options` added."""
        options = "".join(f", {name}={value!r}" for name, value in {**self.options, **extra_options}.items())
        return f"{self.function}(path{options})" + ("" if self.item is None else f"[{self.item!r}]")
