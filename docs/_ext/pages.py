"""Take in pages from outside docs/, and derive the sidebar from the pages' own lists of links.

The README and the benchmarks' reports are read where they lie, so a relative link means the same
on a git host and on the site. No page needs a toctree, which a git host would show as code.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx
from sphinx.project import Project

_LISTED_PAGE = re.compile(r"^- \[([^\]]+)\]\(([^)#]+\.md)\)", re.MULTILINE)
_LINKED_PAGE = re.compile(r"\]\(([^)#:]+\.md)[)#]")


class Site(Project):
    """The pages under docs/, and those in `outside`, which maps a page's name to its file."""

    def __init__(self, inside: Project, outside: dict[str, Path]) -> None:
        super().__init__(inside.srcdir, inside.source_suffix)
        self.restore(inside)
        self.outside = outside

    def discover(self, *patterns: Iterable[str]) -> set[str]:
        super().discover(*patterns)
        self.docnames.update(self.outside)
        return self.docnames

    def path2doc(self, filename: str | os.PathLike[str]) -> str | None:
        path = Path(self.srcdir, filename).resolve()
        if not path.is_relative_to(self.srcdir) or path in self.outside.values():
            return next((name for name, file in self.outside.items() if file == path), None)
        return super().path2doc(filename)

    def doc2path(self, docname: str, absolute: bool) -> Any:
        path = super().doc2path(docname, absolute)
        if docname not in self.outside:
            return path
        file = self.outside[docname]
        if not absolute and file.suffix == ".rst":
            # It is generated in the output folder, and the search index would publish that path.
            return type(path)(docname + file.suffix)
        return type(path)(file if absolute else os.path.relpath(file, self.srcdir))


def add_outside_pages(app: Sphinx) -> None:
    root = Path(app.srcdir).parent
    files = [*root.glob("README.md"), *sorted(root.glob("benchmarks/**/*.md"))]
    outside = {file.relative_to(root).with_suffix("").as_posix(): file for file in files}
    app.project = app.env.project = Site(app.project, outside)


def add_toctrees(app: Sphinx, docname: str, source: list[str]) -> None:
    """Give the home page a group for each section, and a folder's README the pages under it.

    A page that is in neither is in no toctree, which Sphinx warns of.
    """
    folder = Path(app.env.doc2path(docname)).resolve().parent

    def name(link: str) -> str | None:
        return app.project.path2doc(folder / link)

    if docname == app.config.root_doc:
        for section in source[0].split("\n## ")[1:]:
            listed = _LISTED_PAGE.findall(section)
            entries = [f"{title} </{name(link)}>" for title, link in listed if name(link)]
            source[0] += toctree(entries, caption=section.partition("\n")[0])
    elif docname.endswith("/README"):
        linked = dict.fromkeys(map(name, _LINKED_PAGE.findall(source[0])))
        prefix = docname.removesuffix("README")
        under = [page for page in linked if page and page.startswith(prefix) and page != docname]
        source[0] += toctree([f"/{page}" for page in sorted(under, key=_number)])


def toctree(entries: list[str], caption: str = "") -> str:
    """Return a hidden toctree in MyST, or nothing if it has no entries."""
    options = [":hidden:", *([f":caption: {caption}"] if caption else [])]
    return "\n".join(["\n\n```{toctree}", *options, "", *entries, "```\n"]) if entries else ""


def _number(page: str) -> float:
    """Put numbered lessons in their order, and leave other pages in that of their links."""
    number = re.search(r"/(\d+)-", page)
    return float(number[1] if number else "inf")


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", add_outside_pages, priority=100)
    app.connect("source-read", add_toctrees)
