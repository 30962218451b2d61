"""Text formatting for messages and reports."""

from collections.abc import Sequence


def escape_control_characters(text: str) -> str:
    """Return `text` with non-printable characters escaped, so that it cannot move the cursor or end a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def join_with_conjunction(items: Sequence[str], conjunction: str = "and", max_items: int = 8) -> str:
    """Return `items` joined as "a, b and c". If there are more than `max_items`, the last entry is "N more"."""
    if len(items) > max_items:
        items = [*items[: max_items - 1], f"{len(items) - max_items + 1:,} more"]
    return f" {conjunction} ".join([", ".join(items[:-1]), items[-1]] if len(items) > 1 else items)
