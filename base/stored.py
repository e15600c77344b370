"""Trained models as JSON files."""

import json
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

from .errors import InputError
from .files import read_text
from .settings import Settings
lazy from .outputs import write_text


class StoredModel(Settings):
    """A subclass declares `format`, and a `kind` whose default value identifies its files."""

    max_size_mb: ClassVar[int] = 50

    @classmethod
    def read(cls, path: Path, description: str, command: str) -> Self:
        """Read a model. Error messages name its `description` and the `command` that writes it."""
        text = read_text(path, cls.max_size_mb)
        remedy = f"give a file that `laserloop {command}` wrote"
        try:
            data: Any = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: not a whole model file: {error}; {remedy}") from None
        if not isinstance(data, dict) or data.get("kind") != cls.model_fields["kind"].default:
            raise InputError(f"{path}: not a {description}; {remedy}")
        return cls.parse(data, str(path))

    def text(self) -> str:
        """Return the model as JSON, with one top-level key on each line."""
        data = self.model_dump(exclude_none=True)
        lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in data.items())
        return "{\n" + ",\n".join(lines) + "\n}\n"

    def save(self, path: str | PathLike[str], *, force: bool = False) -> None:
        """Write the model as a JSON file.

        Parameters
        ----------
        path : str or path-like
            The file to write. A model that laserloop saved there earlier is replaced.
        force : bool
            Also overwrite a file that laserloop did not write, or that was modified since.

        Raises
        ------
        InputError
            If `path` is such a file and `force` is false, or cannot be written.
        """
        write_text(Path(path), self.text(), force=force)
