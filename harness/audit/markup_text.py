"""Extract the visible text of HTML and Word documents. A table row is one line, with tabs between its cells."""

import re
from html.parser import HTMLParser

_HTML_BLOCKS = {"p", "div", "br", "li", "table", "tr", "caption", "pre", "title", "h1", "h2", "h3", "h4", "h5", "h6"}
_HTML_HIDDEN = {"script", "style", "svg", "template"}


class _TextExtractor(HTMLParser):
    """Collects visible text in `parts`. Each argument is a set of tag names."""

    def __init__(self, blocks: set[str], rows: set[str], cells: set[str], hidden: set[str]) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._blocks, self._rows, self._cells, self._hidden = blocks, rows, cells, hidden
        self._is_in_cell = self._is_hidden = self._is_preformatted = False
        self._cell_index = 0

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._handle_tag(tag, is_start=True)

    def handle_endtag(self, tag: str) -> None:
        self._handle_tag(tag, is_start=False)

    def handle_data(self, data: str) -> None:
        is_between_cells = self._cell_index and not self._is_in_cell
        if not (self._is_hidden or is_between_cells):
            self.parts.append(data if self._is_preformatted else re.sub(r"\s+", " ", data))

    def _handle_tag(self, tag: str, is_start: bool) -> None:
        if tag == "pre":
            self._is_preformatted = is_start
        if tag in self._hidden:
            self._is_hidden = is_start
        elif tag in self._cells:
            self.parts.append("\t" if is_start and self._cell_index else "")
            self._cell_index += 1
            self._is_in_cell = is_start
        elif tag in self._rows:
            self.parts.append("\n")
            self._cell_index, self._is_in_cell = 0, False
        elif tag in self._blocks:
            self.parts.append(" " if self._is_in_cell else "\n")

    def extract_text(self, markup: str) -> str:
        self.feed(markup)
        self.close()
        lines = re.sub(r" *\t *", "\t", "".join(self.parts)).split("\n")
        return "".join(f"{line.strip(' ')}\n" for line in lines if line.strip())


def extract_html_text(markup: str) -> str:
    """Return the visible text of the HTML document `markup`."""
    return _TextExtractor(_HTML_BLOCKS, {"tr", "table"}, {"td", "th"}, _HTML_HIDDEN).extract_text(markup)


def extract_docx_text(markup: str) -> str:
    """Return the visible text of `markup`, which is word/document.xml of a .docx file."""
    hidden = {"w:instrtext", "w:deltext", "w:drawing"}
    return _TextExtractor({"w:p", "w:br", "w:tab"}, {"w:tr"}, {"w:tc"}, hidden).extract_text(markup)
