"""R's sort order for strings in an English locale, which determines a factor's reference level. R also uses ICU."""

from functools import cache
from typing import Any


@cache
def _get_collator() -> Any:
    import icu

    return icu.Collator.createInstance(icu.Locale("en_US"))


def get_collation_key(text: str) -> bytes:
    """Return the ICU sort key of `text` in the en_US locale."""
    key: bytes = _get_collator().getSortKey(text)
    return key
