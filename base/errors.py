"""Exceptions whose messages are written for users."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_LINE_LENGTH = 1000
"""A longer line of a message, which would repeat a huge value, loses its middle."""


class LaserloopError(Exception):
    """Base class of the errors that the command line prints without a traceback."""


class InputError(LaserloopError, ValueError):
    """An argument or an input file is invalid. The message names the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__("\n".join(map(_shorten_line, message.split("\n"))))


class OutputConflictError(InputError):
    """Writing an output would destroy an input, or a file that laserloop did not write."""


class WriteError(InputError):
    """The operating system rejected a write, for example because the disk is full."""


def _shorten_line(line: str) -> str:
    half = MAX_LINE_LENGTH // 2
    return line if len(line) <= MAX_LINE_LENGTH else f"{line[:half]} … {line[-half:]}"


def suggest_choice(word: str, choices: Iterable[str]) -> str:
    """Return a hint that names the closest match to `word` in `choices`, or lists all of them."""
    names = {choice.lower(): choice for choice in choices}
    stems = {name.split("_")[0]: choice for name, choice in reversed(names.items())} | names
    if matches := get_close_matches(word.lower(), stems, n=1):
        return f"did you mean {stems[matches[0]]}?"
    return f"choose from {', '.join(names.values())}"
