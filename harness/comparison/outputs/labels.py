"""Reduce the text beside a number to a set of words, so that two libraries' labels can be compared."""

import re
from functools import lru_cache
from typing import TypeAlias

from harness.model.column_names import normalize_level

Label: TypeAlias = frozenset[str]

# Applied in this order to lower-case text. Each pattern is a way to write the word on its left.
_SYNONYMS = {
    "p": r"\bprob\b|\bpr?\s?\(?>\s?\|?[a-z]+\|?\)?|\bp[ ._-]?val(?:ues?)?\b",
    "sigma": r"\bresid(?:ual)?[ ._]+(?:std|standard)[ ._]*err(?:or)?\b",
    "se": r"\b(?:std|standard)[ ._]*err(?:ors?)?\b|\bbse\b|\bs\.e\b",
    "sd": r"\bstandard[ _]deviation\b|\bst(?:d|dev)?\b(?:[ ._]+dev\b)?",
    "rsq": r"\br[ ._-]?squared?\b|\br\^?2\b|\br²",
    "adj": r"\badjusted\b",
    "estimate": r"\bcoef(?:s|ficients?)?\b|\bestimates\b|\bparams\b|\best\b",
    "t": r"\bt[ ._-]?(?:values?|stat(?:istic)?)\b",
    "z": r"\bz[ ._-]?(?:values?|stat(?:istic)?)\b",
    "statistic": r"\bstat\b",
    "mean": r"\baverage\b|\bavg\b|\bmeans\b",
    "variance": r"\bvar\b",
    "residual": r"\bresid(?:uals)?\b",
    "min": r"\bminimum\b",
    "max": r"\bmaximum\b",
    "n": r"\bcount\b|\bnobs\b|\bobservations\b|\bfreq\b",
    "lower": r"\blwr\b|\b(?:conf|ci)[ ._]low\b|\blcl\b|(?<![\d.])2\.5 ?%|\[0\.025",
    "upper": r"\bupr\b|\b(?:conf|ci)[ ._]high\b|\bucl\b|\b97\.5 ?%|\b0\.975\]",
    "intercept": r"\bconst(?:ant)?\b",
}
_SYNONYM_PATTERN = re.compile("|".join(f"(?P<{word}>{pattern})" for word, pattern in _SYNONYMS.items()))
# The syntax that R, patsy and numpy put around a name or a level.
_SYNTAX = re.compile(r"\b(?:as\.factor|factor|c|i|q|array|(?:np\.)?(?:float|int)\d+)\(|\[t\.|\bnp\.|\bdtype\W+\w+")
_WORD = re.compile(r"[^\W\d_]+|\d+(?:\.\d+)?")
_MIN_ABBREVIATION_LENGTH = 4
_MAX_SEARCHED_WORD_COUNT = 2000
_STOP_WORDS = frozenset(["the", "of", "for", "in", "is", "and", "to", "on", "by", "with", "are", "was", "value"])


@lru_cache(maxsize=100_000)
def extract_label(text: str) -> Label:
    """Return the words of `text`, in lower case, with one spelling for each usual statistic."""
    text = _SYNTAX.sub(" ", text.lower())
    text = _SYNONYM_PATTERN.sub(lambda match: f" {match.lastgroup} ", text.replace("_", " "))
    return frozenset(map(normalize_level, _WORD.findall(text))) - _STOP_WORDS


def translate_label(label: Label, vocabulary: Label) -> Label:
    """Return R's `label` in the words of the port's `vocabulary`, where they are two of its words or abbreviate one."""
    return frozenset(part for word in label for part in _translate_word(word, vocabulary))


@lru_cache(maxsize=100_000)
def _translate_word(word: str, vocabulary: Label) -> tuple[str, ...]:
    """Return `arm` and `high` for R's `armhigh`, and `sens` for `sensitivity`, or the reverse."""
    if word in vocabulary or word[0].isdigit():
        return (word,)
    for index in range(1, len(word)):
        if word[:index] in vocabulary and word[index:] in vocabulary:
            return word[:index], word[index:]
    for length in range(len(word) - 1, _MIN_ABBREVIATION_LENGTH - 1, -1):
        if word[:length] in vocabulary:
            return (word[:length],)
    is_abbreviation = len(word) >= _MIN_ABBREVIATION_LENGTH and len(vocabulary) <= _MAX_SEARCHED_WORD_COUNT
    expansions = [other for other in vocabulary if other.startswith(word)] if is_abbreviation else []
    return tuple(expansions) if len(expansions) == 1 else (word,)
