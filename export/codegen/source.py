"""The syntax trees, comments and docstrings of Python functions and classes."""

import ast
import inspect
import io
import itertools
import sys
import tokenize
from collections.abc import Callable
from functools import cache
from typing import Any


class TranslationError(Exception):
    """The source uses a construct that has no translation. The notes give its location."""


class SourceFile:
    def __init__(self, text: str) -> None:
        self._tree, self._lines = ast.parse(text), text.splitlines()
        self._comments = {
            token.start[0]: token.string.removeprefix("#").strip()
            for token in tokenize.generate_tokens(io.StringIO(text).readline)
            if token.type == tokenize.COMMENT and not token.string.startswith(("# type:", "# noqa"))
        }
        self._definitions = {
            min([node.lineno, *(each.lineno for each in node.decorator_list)]): node
            for node in ast.walk(self._tree)
            if isinstance(node, ast.FunctionDef | ast.ClassDef)
        }

    def get_definition(self, first_line: int) -> ast.FunctionDef | ast.ClassDef:
        return self._definitions[first_line]

    def get_comment(self, statement: ast.stmt) -> str:
        """Return the comment above `statement`, and that at the end of its first line."""
        first_line = statement.lineno
        while first_line > 1 and self._lines[first_line - 2].lstrip().startswith("#"):
            first_line -= 1
        lines = range(first_line, statement.lineno + 1)
        return "\n".join(self._comments[line] for line in lines if line in self._comments)

    def get_constant_comment(self, name: str) -> str:
        """Return the docstring after the module's assignment to `name`."""
        for pair in itertools.pairwise(self._tree.body):
            match pair:
                case ast.Assign([ast.Name(target)]), ast.Expr(ast.Constant(str(text))):
                    if target == name:
                        return inspect.cleandoc(text)
        return ""


_parse_text = cache(SourceFile)


@cache
def read_source(definition: type | Callable[..., Any]) -> SourceFile:
    """Return the file that defines a class or a function."""
    try:
        return _parse_text("".join(inspect.findsource(definition)[0]))
    except OSError, TypeError:
        raise TranslationError(f"the source of {definition.__name__} is not in a file") from None


def read_field_comment(cls: type, name: str) -> str:
    """Return the comment on the declaration of the field `name`, in laserloop's own classes."""
    owner = next(base for base in cls.__mro__ if name in inspect.get_annotations(base))
    if not _is_built_in(owner):
        return ""
    source = read_source(owner)
    for statement in source.get_definition(vars(owner)["__firstlineno__"]).body:
        match statement:
            case ast.AnnAssign(ast.Name(target)) if target == name:
                return source.get_comment(statement)
    return ""


def read_class_comment(cls: type) -> str:
    """Return the docstring of `cls`, or else of its module, which then states the equations."""
    text = cls.__doc__ or (sys.modules[cls.__module__].__doc__ if _is_built_in(cls) else "")
    return inspect.cleandoc(text or "")


def _is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("laserloop.") and "__firstlineno__" in vars(cls)
