"""Split a line of output into words and numbers."""

import html
import re
from typing import NamedTuple

_NUMBER = r"""
    (?<![\w.)\]^])(?:(?P<bound><)\ ?)?
    (?P<number>[-+]?(?:(?<!\d,)\d{1,3}(?:,\d{3})+(?!\d|,\d)|\d+|(?=\.\d))(?P<decimals>\.\d*(?!\.))?
    (?:[eE](?P<exponent>[-+]?\d+))?)(?P<percent>\ ?%)?
"""
# Text with digits that names something: a term, a class of cut(), a date, a time, a version, an ordinal, a level.
_NAME = r"""
    [^\W\d][\w.]*\([^\W\d][\w.$]*\ *(?:[,^*+/-][^()=]*)?\)\d* | \([-\d.e+]+,\ ?[-\d.e+]+\] | \[[-\d.e+]+,\ ?[-\d.e+]+\)
    | \d{4}-\d\d-\d\d | \d\d\ [A-Z][a-z]{2}\ \d{4}\b | \d\d?:\d\d:\d\d(?:[,.]\d+)?
    | \d+\.\d+\.\d[\d.]* | (?<![\d.])\d+(?:st|nd|rd|th|Q)\b
    | (?<![\d.])(?:80|90|95|99)\ ?(?:%|percent)\ (?=(?i:ci\b|confidence|credible|prediction))
"""
_TOKEN = re.compile(rf"(?P<name>{_NAME}) | {_NUMBER} | [^\W\d][\w.²]*(?:\^\d)? | \d[\d.]* | \S", re.VERBOSE)
# Each is replaced by as many spaces, which keeps the columns aligned.
_MARKUP = re.compile(
    r"</?(?:table|t[rdh]|thead|tbody|caption|sup|em|strong|span|br|div|p)\b[^>]*>"
    r"|\\\\(?:\[[^]]*\])?|\\(?:multicolumn|cline|cmidrule|extracolsep|hspace|vspace)(?:\(\w+\))?(?:\{[^{}]*\}){1,2}"
    r"|\\(?:begin|end)\{\w+\}.*|^% (?:Table created|Date and time|latex table|Requires|\w{3} \w{3} +\d+ \d\d:).*"
    r"|\\[a-zA-Z]+|[{}$&]"
)
_R_WORDING = re.compile(
    r"^\s*\[\[?\d*,?\]\]?|\[,\d+\]|^# .*(?:tibble|more (?:row|var)|Groups:).*|^(?:\d+ )?Levels: .*|^Signif\. codes:.*"
    r"|\*+[\s^]*p\s*<\s*0?\.\d+|^(?:\s+\(\d\d?\))+\s*$|^\s*\[ reached .*|^Confidence level used: .*"
    r"|<(?:dbl|int|chr|fct|lgl|ord|num|char|fctr|date)>|^\d+ x \d+ (?:sparse )?Matrix .*"
    r"|^Model \w+:(?=.*~)"
)
_PADDED_EXPONENT = re.compile(r"(\de[-+]) (?=\d)")  # a tibble aligns 1e- 7 with 1e-17
_FORMULA_CONSTANT = re.compile(r"(?<=[~+^-] )\d\b(?![.\d])")
_PYTHON_WORDING = re.compile(r"^\[\d+ rows x \d+ columns\]|^(?:Name: .*|Length: .*)?dtype: \w+$")
_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[\d;]*[a-zA-Z]")


class Token(NamedTuple):
    start: int
    end: int
    text: str
    value: float | None = None  # None for a word
    half_unit: float = 0  # in its last digit. `<0.001` has the value and the half unit 0.0005

    @property
    def is_integer(self) -> bool:
        return self.value is not None and self.text.lstrip("-").isdigit()


def remove_markup(line: str, *, is_r: bool) -> str:
    """Return `line` with spaces in place of HTML, LaTeX, and the indices and notes that a print method adds."""
    line = _ESCAPE_SEQUENCE.sub("", line).replace("−", "-").replace("$-$", "  -").replace("{,}", ",").expandtabs()
    line = _replace_with_spaces(_MARKUP, html.unescape(line))
    if is_r and line.startswith("'log Lik.'"):
        line = line.partition("(df=")[0]
    if is_r:
        line = _PADDED_EXPONENT.sub(r"\g<1>0", line)
    if is_r and "~" in line:
        line = _replace_with_spaces(_FORMULA_CONSTANT, line)
    return _replace_with_spaces(_R_WORDING if is_r else _PYTHON_WORDING, line)


def split_tokens(line: str, wording: re.Pattern[str] | None = None) -> list[Token]:
    """Return the tokens of `line`. A number within a match of `wording` is a word."""
    wording_spans = [match.span() for match in wording.finditer(line)] if wording else []
    tokens = []
    for match in _TOKEN.finditer(line):
        start, end = match.span()
        is_wording = any(first <= start and match.end("number") <= last for first, last in wording_spans)
        if not (match["number"] or "").strip("+-.") or is_wording:
            tokens.append(Token(start, end, match[0]))
            continue
        value = float(match["number"].replace(",", ""))
        decimal_count = max(len(match["decimals"] or "") - 1, 0)
        half_unit = float(f"5e{int(match['exponent'] or 0) - decimal_count - 1}")
        if match["bound"] and 0 < value <= 0.01:
            value /= 2
            half_unit = value * (1 + 1e-5)  # so that the interval includes 0
        tokens.append(Token(start, end, match[0], value, half_unit))
    return tokens


def compile_wording(literals: tuple[str, ...]) -> re.Pattern[str] | None:
    """Return a pattern for the parts of R's string constants `literals` that have both a digit and a word."""
    parts = {part.strip() for literal in literals for part in re.split(r"%[-+ #\d.]*[a-z]|\{.*?\}|\n", literal)}
    parts = {part.replace("%%", "%") for part in parts if re.search(r"\d", part) and re.search(r"[^\W\d]|%", part)}
    return re.compile("|".join(map(re.escape, sorted(parts, key=len, reverse=True)))) if parts else None


def _replace_with_spaces(pattern: re.Pattern[str], line: str) -> str:
    return pattern.sub(lambda match: " " * len(match[0]), line)
