"""Assemble a script from its generated functions, the runtime functions that they call, and the imports."""

import ast
import inspect
import re
from functools import cache

from harness.formula import bases, numerics
from harness.port.runtime import fitting, r_columns, transforms

# The import statement for each global name, in ruff's groups and order.
_IMPORT_GROUPS = (
    {
        "partial": "from functools import partial",
        "pairwise": "from itertools import pairwise",
        "product": "from itertools import product",
    },
    {
        "np": "import numpy as np",
        "pd": "import pandas as pd",
        "pyreadstat": "import pyreadstat",
        "rdata": "import rdata",
        "sm": "import statsmodels.api as sm",
        "model_matrix": "from formulaic import model_matrix",
        "linalg": "from scipy import linalg",
        "special": "from scipy import special",
        "stats": "from scipy import stats",
        "generalized_linear_model": "from statsmodels.genmod import generalized_linear_model",
        "linear_model": "from statsmodels.regression import linear_model",
    },
)
RUNTIME_FUNCTIONS = {
    name: function
    for module in (r_columns, fitting, transforms, numerics, bases)
    for name, function in vars(module).items()
    if inspect.isfunction(function) and function.__module__ == module.__name__
}


def assemble_script(definitions: str, main_block: str = "") -> str:
    """Return the source of a module: the imports, `definitions`, the runtime functions in use, and `main_block`."""
    required: set[str] = set()
    global_names = _find_global_names(f"{definitions}\n{main_block}")
    while pending := (global_names & RUNTIME_FUNCTIONS.keys()) - required:
        required |= pending
        for name in pending:
            global_names |= _find_global_names(_get_runtime_source(name))
    imports = [
        _merge_imports([statement for name, statement in group.items() if name in global_names])
        for group in _IMPORT_GROUPS
    ]
    runtime_sources = [_get_runtime_source(name) for name in RUNTIME_FUNCTIONS if name in required]
    return "\n\n".join(filter(None, [*imports, definitions, *runtime_sources, main_block])) + "\n"


def _find_global_names(code: str) -> set[str]:
    """Return the names that a top-level statement of `code` reads and does not bind."""
    global_names = set()
    for statement in ast.parse(code).body:
        nodes = list(ast.walk(statement))
        local_names = {node.arg for node in nodes if isinstance(node, ast.arg)}
        local_names |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        global_names |= {node.id for node in nodes if isinstance(node, ast.Name)} - local_names
    return global_names


@cache
def _get_runtime_source(name: str) -> str:
    """Return the source of the runtime function `name`, without annotations.

    NotImplementedError becomes ValueError, which is how a script rejects a table.
    """
    source = inspect.getsource(RUNTIME_FUNCTIONS[name]).replace("NotImplementedError", "ValueError")
    (function,) = ast.parse(source).body
    assert isinstance(function, ast.FunctionDef)
    for argument in ast.walk(function.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    body = re.sub("  # type: ignore.*|: Any(?= =)", "", source).splitlines()[function.body[0].lineno - 1 :]
    return "\n".join([f"def {name}({ast.unparse(function.args)}):", *body])


def _merge_imports(statements: list[str]) -> str:
    """Return `statements` as lines, with consecutive imports from one module on one line."""
    lines: list[str] = []
    for statement in statements:
        prefix, _, name = statement.partition(" import ")
        if lines and lines[-1].startswith(f"{prefix} import "):
            lines[-1] += f", {name}"
        else:
            lines.append(statement)
    return "\n".join(lines)
