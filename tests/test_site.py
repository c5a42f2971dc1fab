"""The site's extensions, on a small checkout of their own. CI builds the real site."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from sphinx.project import Project

from docs import run_examples
from docs._ext.pages import Site

FILES = {
    "README.md": "# Overview\n\n[Home](docs/index.md)\n",
    "code/a.py": "first = 1\n",
    "benchmarks/README.md": "# Benchmarks\n\n[Speed](speed/README.md)\n",
    "benchmarks/speed/README.md": "# Speed\n\n![Plot](plot.png) [Back](../../docs/page.md#part)\n",
    "benchmarks/speed/plot.png": "",
    "docs/index.md": (
        "# Home\n\n## Group\n\n- [Overview](../README.md)\n- [Page](page.md)\n"
        "- [Course](course/README.md)\n- [Benchmarks](../benchmarks/README.md)\n"
    ),
    "docs/page.md": (
        "# Page\n\n## Part\n\n$x^2$ [Report](../benchmarks/speed/README.md#speed)\n"
        "[File](../code/a.py) [Folder](../code/)\n"
    ),
    "docs/course/README.md": "# Course\n\n[Ten](10-ten.md) [Two](2-two.md)\n",
    "docs/course/2-two.md": "# Two\n\nText.\n",
    "docs/course/10-ten.md": "# Ten\n\nText.\n",
}
EXTENSIONS = "myst_parser,docs._ext.pages,docs._ext.sources,docs._ext.downloads,docs._ext.mathml"


def build(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    command = [sys.executable, "-m", "sphinx", "-W", "-q", "-D", f"extensions={EXTENSIONS}"]
    command += ["-c", run_examples.DOCS, root / "docs", root / "out"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("checkout")
    result = build(root, FILES)
    assert result.returncode == 0, result.stderr
    return root / "out"


def test_links_lead_to_reports_and_sources_and_back(site):
    page = (site / "page.html").read_text(encoding="utf-8")
    for address in (
        "benchmarks/speed/README.html#speed",
        "source/code/a.py.html",
        "source/code.html",
    ):
        assert f'href="{address}"' in page
        assert (site / address.partition("#")[0]).is_file()
    report = (site / "benchmarks/speed/README.html").read_text(encoding="utf-8")
    assert 'href="../../page.html#part"' in report
    assert (site / "_images/plot.png").is_file()


def test_the_search_index_is_not_told_where_a_page_was_generated(tmp_path):
    generated = tmp_path / "out/.doctrees/generated/terms.rst"
    project = Site(Project(tmp_path / "docs", [".md", ".rst"]), {"reference/terms": generated})
    assert Path(project.doc2path("reference/terms", absolute=True)) == generated
    assert Path(project.doc2path("reference/terms", absolute=False)) == Path("reference/terms.rst")


def test_formulas_need_no_network(site):
    page = (site / "page.html").read_text(encoding="utf-8")
    assert "<msup>" in page
    assert 'src="http' not in page
    assert (site / "_static/STIXTwoMath-Regular.ttf").is_file()


def test_lessons_are_in_order_and_offer_their_notebooks(site):
    page = (site / "course/2-two.html").read_text(encoding="utf-8")
    assert 'rel="next" title="Ten"' in page
    for name in "2-two.ipynb", "2-two-answers.ipynb":
        assert f'href="{name}"' in page
        assert (site / "course" / name).is_file()
    assert 'href="cvar-course.zip"' in (site / "course/README.html").read_text(encoding="utf-8")
    with zipfile.ZipFile(site / "course/cvar-course.zip") as archive:
        assert set(archive.namelist()) == {"cvar-course/2-two.ipynb", "cvar-course/10-ten.ipynb"}


def test_whatever_is_broken_fails_the_build(tmp_path):
    broken = {
        "[a](lost.md)": "lost.md",
        "[a](#nowhere)": "nowhere",
        "[a](../benchmarks/speed/README.md#elsewhere)": "elsewhere",
        "[a](../code/gone.py)": "gone.py",
        "![a](blank.png)": "blank.png",
        r"$\nonsense$": "bad formula",
    }
    page = "\n\n".join([FILES["docs/page.md"], *broken])
    result = build(tmp_path, FILES | {"docs/page.md": page, "docs/unlisted.md": "# Unlisted\n"})
    assert result.returncode != 0
    for word in *broken.values(), "unlisted.md":
        assert word in result.stderr
