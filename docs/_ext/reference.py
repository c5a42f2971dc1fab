"""Generate the reference from the docstrings, with no list of names kept by hand.

The public names are those in each module's ``__all__``. The results are the package's other
classes that those name as the type of what they return or hold.
"""

import inspect
import re
import textwrap
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from numpydoc.docscrape import NumpyDocString, Parameter
from sphinx.application import Sphinx

import cvar_opt
from docs._ext.pages import toctree

# The pages of the top level, by title. Each public module adds one under its own name.
_KINDS = ("Functions", "Classes", "Estimators", "Result classes", "Errors and warnings")
_RESULTS_NOTE = "Functions and estimators give these. You never import or build them yourself."
_LISTS = ("Parameters", "Returns", "Attributes", "Raises", "Warns")
_TEXTS = ("Notes", "References", "Examples")
_QUOTED = re.compile(r"``.+?``|(?::\w+:)?`(?P<name>[^`]+)`", re.DOTALL)


@dataclass(frozen=True)
class Entry:
    """A function or a class, with its public module. A result has none, but has its `sources`."""

    name: str
    value: Any
    module: str = ""
    sources: tuple[str, ...] = ()

    @property
    def path(self) -> str:
        return f"{self.module}.{self.name}" if self.module else self.name

    @property
    def page(self) -> str:
        """The title of the page that it is on."""
        if self.module != cvar_opt.__name__:
            return self.module or "Result classes"
        if not inspect.isclass(self.value):
            return "Functions"
        if issubclass(self.value, Exception):
            return "Errors and warnings"
        return "Estimators" if hasattr(self.value, "fit") else "Classes"


def find_modules() -> list[ModuleType]:
    values = (getattr(cvar_opt, name) for name in cvar_opt.__all__)
    return [cvar_opt, *filter(inspect.ismodule, values)]


def find_entries() -> list[Entry]:
    """Return every public function and class, and then the results, by name."""
    public = [
        Entry(name, getattr(module, name), module.__name__)
        for module in find_modules()
        for name in sorted(module.__all__, key=str.lower)
        if not inspect.ismodule(getattr(module, name))
    ]
    known, queue = {entry.value for entry in public}, list(public)
    sources: dict[type, dict[str, None]] = {}
    for entry in queue:  # which grows, as a result can hold others
        for cls in set(_classes_given(entry.value)) - known - {entry.value}:
            if cls not in sources:
                queue.append(Entry(cls.__name__, cls))
            sources.setdefault(cls, {})[entry.path] = None
    results = [Entry(cls.__name__, cls, sources=tuple(paths)) for cls, paths in sources.items()]
    return public + sorted(results, key=lambda entry: entry.name)


def members(cls: type) -> dict[str, Any]:
    """Return the methods and properties that the package, not scikit-learn, gives a class."""
    own = {name for base in cls.__mro__ if _is_ours(base) for name in vars(base)}
    found = {
        name: getattr(cls, name) for name in sorted(own) if name[0] != "_" or name == "__call__"
    }
    return {
        name: value
        for name, value in found.items()
        if isinstance(value, property) or (inspect.isroutine(value) and _is_ours(value))
    }


def attributes(cls: type) -> set[str]:
    """Return the names under Attributes in the docstrings of a class and of its bases."""
    return {name for base in cls.__mro__ if _is_ours(base) for name in _names(base, "Attributes")}


class Writer:
    """Writes entries as reStructuredText, with a link for each name that has an entry."""

    def __init__(self, entries: list[Entry]) -> None:
        self.paths = {entry.path for entry in entries} | {m.__name__ for m in find_modules()}
        for entry in entries:
            if inspect.isclass(entry.value):
                self.paths |= {f"{entry.path}.{name}" for name in members(entry.value)}

    def entry(self, entry: Entry) -> str:
        value, is_class = entry.value, inspect.isclass(entry.value)
        is_error = is_class and issubclass(value, Exception)
        signature = "" if is_error or not entry.module else _signature(value)
        parts = [self._docstring(value, entry)]
        if is_class:
            base = value.__base__.__name__
            if is_error or self._link(base, entry):
                parts.insert(0, f"A subclass of {self._link(base, entry) or f'``{base}``'}.")
            if entry.sources:
                parts.insert(0, f"From {', '.join(self._link(s, entry) for s in entry.sources)}.")
            parts += [
                self._member(name, member, entry)
                for name, member in members(value).items()
                if f"{cvar_opt.__name__}.{base}.{name}" not in self.paths
            ]
        kind = "exception" if is_error else "class" if is_class else "function"
        return "\n\n".join(
            [
                _heading(entry.name, "-"),
                f".. py:currentmodule:: {entry.module or None}",
                _directive(kind, entry.name + signature, *parts),
            ]
        )

    def _member(self, name: str, member: Any, entry: Entry) -> str:
        if isinstance(member, property):
            return _directive("property", name, self._docstring(member, entry))
        kind = "classmethod" if inspect.ismethod(member) else "method"
        return _directive(kind, name + _signature(member), self._docstring(member, entry))

    def _docstring(self, value: Any, entry: Entry) -> str:
        docstring = _parse(value)
        # A parameter or a field may share its name with a function, as `cvar` does.
        local = {*_names(value, "Parameters"), *_names(entry.value, "Parameters")}
        local |= attributes(entry.value) if inspect.isclass(entry.value) else set()
        for cls in _classes_given(value) if inspect.isfunction(value) else ():
            local |= attributes(cls) if cls.__name__ in self.paths else set()

        def prose(lines: list[str]) -> str:
            return self.prose("\n".join(lines), entry, local)

        parts = [prose(docstring["Summary"]), prose(docstring["Extended Summary"])]
        for section in _LISTS:
            if docstring[section]:
                items = [
                    f"{self._term(item, entry)}\n{_indent(prose(item.desc) or '..')}"
                    for item in docstring[section]
                ]
                parts += [f".. rubric:: {section}", *items]
        for section in _TEXTS:
            if docstring[section]:
                parts += [f".. rubric:: {section}", prose(docstring[section])]
        written = {"Summary", "Extended Summary", *_LISTS, *_TEXTS}
        if lost := [name for name, content in docstring.items() if content and name not in written]:
            raise ValueError(f"{entry.path}: the reference cannot show the sections {lost}.")
        return "\n\n".join(filter(None, parts))

    def prose(self, text: str, entry: Entry, local: set[str]) -> str:
        """Make each `name` a link, or else code."""

        def replace(quoted: re.Match[str]) -> str:
            name = quoted["name"]
            if name is None:
                return quoted[0]
            return (name not in local and self._link(name, entry)) or f"``{name}``"

        return _QUOTED.sub(replace, text)

    def _term(self, item: Parameter, entry: Entry) -> str:
        kind = re.sub(
            r"\b[A-Z]\w+", lambda word: self._link(word[0], entry) or word[0], item.type
        ).replace("*", r"\*")
        return " : ".join(filter(None, [item.name and f"``{item.name}``", kind]))

    def _link(self, name: str, entry: Entry) -> str:
        """Return a link to the nearest entry of that name, or nothing."""
        for scope in (entry.path, entry.module, cvar_opt.__name__, "", cvar_opt.terms.__name__):
            path = f"{scope}.{name}".lstrip(".")
            if path in self.paths:
                return f":py:obj:`{name.removeprefix('cvar_opt.')} <{path}>`"
        return ""


def write_pages(app: Sphinx) -> None:
    """Write the pages beside Sphinx's cache, where a build leaves the checkout as it is."""
    entries, modules = find_entries(), {module.__name__: module for module in find_modules()[1:]}
    writer, folder = Writer(entries), Path(app.doctreedir, "generated").resolve()
    folder.mkdir(parents=True, exist_ok=True)
    for title in [*_KINDS, *modules]:
        on_page = [entry for entry in entries if entry.page == title]
        parts = [_heading(title, "="), _RESULTS_NOTE if title == "Result classes" else ""]
        if title in modules:
            introduction = writer.prose(inspect.getdoc(modules[title]) or "", on_page[0], set())
            parts += [f".. py:module:: {title}", introduction]
        parts += map(writer.entry, on_page)
        file = folder / f"{_file_name(title)}.rst"
        file.write_text("\n\n".join(parts) + "\n", encoding="utf-8")
        app.project.outside[f"reference/{file.stem}"] = file


def list_entries(app: Sphinx, docname: str, source: list[str]) -> None:
    """End reference.md with every name and its summary."""
    if docname != "reference":
        return
    entries = find_entries()
    titles = list(dict.fromkeys([*_KINDS, *(entry.page for entry in entries)]))
    for title in titles:
        source[0] += f"\n## {title}\n\n"
        for entry in entries:
            if entry.page == title:
                summary = re.sub(r":\w+:`", "`", " ".join(_parse(entry.value)["Summary"]))
                source[0] += f"- {{py:obj}}`~{entry.path}`: {summary}\n"
    source[0] += toctree([f"/reference/{_file_name(title)}" for title in titles])


def _classes_given(value: Any) -> Iterator[type]:
    """Yield the package's classes that are named as the type of a result or an attribute."""
    if inspect.isclass(value):
        for member in members(value).values():
            yield from _classes_given(getattr(member, "fget", member))
        types = " ".join(item.type for item in _parse(value)["Attributes"])
        # Its `__module__` is the public one, but its methods know where it was written.
        scopes = [vars(inspect.getmodule(value))]
        scopes += [each.__globals__ for each in vars(value).values() if inspect.isfunction(each)]
    else:
        types = str(inspect.signature(value).return_annotation)
        scopes = [vars(inspect.getmodule(inspect.unwrap(value)))]
    namespace = ChainMap(*scopes)
    for word in re.findall(r"\b[A-Z]\w+", types):
        if inspect.isclass(namespace.get(word)) and _is_ours(namespace[word]):
            yield namespace[word]


def _is_ours(value: Any) -> bool:
    return value.__module__.startswith(cvar_opt.__name__)


def _parse(value: Any) -> NumpyDocString:
    return NumpyDocString(inspect.getdoc(value) or "")


def _names(value: Any, section: str) -> set[str]:
    return {name.strip(" *") for item in _parse(value)[section] for name in item.name.split(",")}


def _signature(function: Any) -> str:
    """Leave out `self` and the annotations, as the docstring gives the types in words."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare))


def _directive(kind: str, signature: str, *parts: str) -> str:
    return "\n\n".join([f".. py:{kind}:: {signature}", *map(_indent, parts)])


def _heading(title: str, underline: str) -> str:
    return f"{title}\n{underline * len(title)}"


def _indent(text: str) -> str:
    return textwrap.indent(text, "   ")


def _file_name(title: str) -> str:
    return title.removeprefix("cvar_opt.").replace(" ", "-").lower()


def setup(app: Sphinx) -> None:
    app.setup_extension("docs._ext.pages")
    app.connect("builder-inited", write_pages)
    app.connect("source-read", list_entries)
