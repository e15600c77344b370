"""The report: one self-contained HTML page."""

import base64
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

lazy import jinja2
lazy from matplotlib.figure import Figure

from .. import __version__
from ..base.files import format_toml
from .plots.style import Plot, render_png
from .tables import Section
from .worker import start_task

MAX_TABLE_ROWS = 200
MAX_SETTINGS_LINES = 1000


class Image(NamedTuple):
    """An image on a page. If it has a `name`, it is also saved as that file."""

    name: str | None
    get_content: Callable[[], bytes]
    image_format: str
    caption: str


@dataclass
class Page:
    """A verdict, images, tables, details, and the settings that reproduce the result."""

    directory: Path
    title: str
    headline: str
    passed: bool | None = None
    leading: int = 1  # the number of images before the tables
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    images: list[Image] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    def add_figure(self, name: str | None, figure: Figure | Plot, caption: str) -> None:
        """Embed `figure`. If `name` is given, also save it under that name in `directory`.

        The command's worker process, if there is one, draws a `Plot`.
        """
        if callable(figure):
            self.images.append(Image(name, start_task(partial(render_png, figure)), "png", caption))
        else:
            png = render_png(lambda: figure)
            self.images.append(Image(name, lambda: png, "png", caption))

    def embed_image(self, image: bytes, image_format: str, caption: str) -> None:
        self.images.append(Image(None, lambda: image, image_format, caption))

    def write(self) -> None:
        """Write report.html and the named images in `directory`."""
        loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
        template = jinja2.Environment(loader=loader, autoescape=True).get_template("report.html")
        settings = format_toml(self.settings)
        if settings.count("\n") > MAX_SETTINGS_LINES:
            settings = "# Too long to show here: see summary.json."
        images = []
        for name, get_content, image_format, caption in self.images:
            content = get_content()
            if name:
                (self.directory / name).write_bytes(content)
            data = base64.b64encode(content).decode()
            images.append((f"data:image/{image_format};base64,{data}", caption))
        html = template.render(
            page=self,
            images=images,
            settings=settings,
            max_row_count=MAX_TABLE_ROWS,
            version=__version__,
        )
        (self.directory / "report.html").write_text(html, encoding="utf-8")
