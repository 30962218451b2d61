"""A line of the user's code."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SourceLocation:
    """A line of the user's code. Its text is `analysis.R:7`, `analysis.ipynb:cell 3:2` or `models.rds`.

    Attributes
    ----------
    file : str
        The audited file as it was given. A file that it sources is relative to the current directory.
    line : int or None
        From 1, and within the cell if there is one. None for a saved model.
    cell : int or None
        In a Jupyter notebook, from 1, counting cells of every type.
    """

    file: str
    line: int | None = None
    cell: int | None = None

    def __str__(self) -> str:
        cell_suffix = f":cell {self.cell}" if self.cell else ""
        line_suffix = f":{self.line}" if self.line else ""
        return self.file + cell_suffix + line_suffix
