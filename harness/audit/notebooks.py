"""Extract the code of an R Markdown, Quarto or Jupyter notebook."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from harness.common.errors import InputError

_CHUNK_HEADER = re.compile(r"([\t >]*)(`{3,})\s*\{(\w+)[ ,]*(.*)\}\s*")
_INLINE_CODE = re.compile(r"(?<!`)`(?:r|\{r\}) ([^`]+)`")
_FRONT_MATTER = re.compile(r"\s*---\s*\n(.*?\n)(?:---|\.\.\.)\s*\n", re.DOTALL)
_EXECUTION_OPTIONS = "eval|error|include|output|results|message|child|ref[.-]label|file|code"
_INLINE_OPTIONS = "eval = TRUE, include = TRUE, results = TRUE"
_YAML_BOOLEANS = {"true": "TRUE", "yes": "TRUE", "false": "FALSE", "no": "FALSE", "hide": "FALSE"}


@dataclass(frozen=True)
class Chunk:
    """Code that begins at `line` of the file, or of the cell. `options` are knitr's, as arguments in R."""

    code: str
    line: int = 1
    cell: int | None = None
    options: str = ""


def read_jupyter_chunks(path: Path, expected_language: str = "R") -> list[Chunk]:
    """Return the code cells of the notebook at `path`. Raise InputError unless it is in `expected_language`."""
    try:
        notebook = json.loads(path.read_bytes())
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", expected_language)
        cells = [
            (cell["cell_type"], "".join(cell["source"]), cell.get("metadata", {}).get("tags", []))
            for cell in notebook["cells"]
        ]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is not a Jupyter notebook", hint="open it in Jupyter and save it again") from None
    if language.lower() != expected_language.lower():
        raise InputError(f"{path} is a notebook in {language}", hint="give the R analysis first, and then its port")
    return [
        Chunk(code, cell=cell_number, options="error = TRUE" if "raises-exception" in tags else "")
        for cell_number, (cell_type, code, tags) in enumerate(cells, 1)
        if cell_type == "code" and "skip-execution" not in tags
    ]


def extract_front_matter(text: str) -> str:
    """Return the YAML header of the document `text`, or an empty string."""
    match = _FRONT_MATTER.match(text)
    return match[1] if match else ""


def parse_markdown_chunks(text: str) -> list[Chunk]:
    """Return the fenced chunks and the inline code of `text`, in the order in which knitr runs them."""
    execute = re.search(r"^execute:\s*\n((?:[ \t].*\n)*)", extract_front_matter(text), re.MULTILINE)
    defaults = _convert_yaml_options(execute[1].splitlines()) if execute else []
    chunks: list[Chunk] = []
    code_by_label: dict[str, str] = {}
    lines = enumerate(text.split("\n"), 1)
    for line_number, line in lines:
        if not (opening := _CHUNK_HEADER.fullmatch(line)):
            chunks += [Chunk(code, line_number, options=_INLINE_OPTIONS) for code in _INLINE_CODE.findall(line)]
            continue
        indent, fence, engine, header = opening.groups()
        body = []
        for _, body_line in lines:
            if re.fullmatch(rf"[\t >]*{fence}`*\s*", body_line):
                break
            body.append(body_line.removeprefix(indent if body_line.startswith(indent) else indent.rstrip()))
        if engine.lower() != "r":
            continue
        label, _, rest = header.partition(",")
        label, header = ("", header) if "=" in label else (label.strip(" '\""), rest)
        comments = [body_line[2:] for body_line in body if body_line.startswith("#|")]
        r_options = [comment.strip(" ,") for comment in comments if re.match(r"\s*[\w.]+\s*=", comment)]
        # Of two values for an option, the first counts.
        options = [*_convert_yaml_options(comments), *r_options, header.strip(" ,"), *defaults]
        code_by_label[label] = "\n".join(body)
        chunks.append(Chunk("\n".join(body), line_number + 1, options=", ".join(filter(None, options))))
    return [Chunk(_expand_references(chunk.code, code_by_label), chunk.line, None, chunk.options) for chunk in chunks]


def _convert_yaml_options(lines: list[str]) -> list[str]:
    """Return the options in the YAML `lines` that control execution and output, as R arguments."""
    options = []
    for line in lines:
        if match := re.fullmatch(rf"\s*({_EXECUTION_OPTIONS}):\s*(.*?)(\s+#.*)?\s*", line):
            name, value = match[1].replace("-", "."), match[2]
            if value.startswith("!expr"):
                value = re.sub(r"^(['\"])(.*)\1$", r"\2", value.removeprefix("!expr").strip())
            elif re.fullmatch(r"\[[-\d, ]+\]", value):
                value = f"c({value[1:-1]})"
            else:
                value = _YAML_BOOLEANS.get(value.strip("'\"").lower(), "TRUE")
            options.append(f"{name} = {value}")
    return options


def _expand_references(code: str, code_by_label: dict[str, str]) -> str:
    """Return `code` with each `<<label>>` replaced by that chunk's code, on one line to preserve line numbers."""

    def expand_reference(reference: re.Match[str]) -> str:
        other_chunks = {label: text for label, text in code_by_label.items() if label != reference[1]}
        text = _expand_references(code_by_label.get(reference[1], ""), other_chunks)
        return f"eval(parse(text = {json.dumps(text, ensure_ascii=False)}))"

    return re.sub(r"^[ \t]*<<(.+)>>[ \t]*$", expand_reference, code, flags=re.MULTILINE)
