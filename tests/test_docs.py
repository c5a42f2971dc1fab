"""Every Python block of the README and the docs prints what it shows, and their script is sound."""

import re
import traceback

import pytest

from docs import run_examples

ROOT = run_examples.DOCS.parent
each_page = pytest.mark.parametrize(
    "page", run_examples.all_pages(), ids=lambda page: page.relative_to(ROOT).as_posix()
)
DRAW = "import matplotlib.pyplot as plt\nplt.plot([0, 1])"


@each_page
def test_page_runs_and_prints_what_it_shows(page):
    text = page.read_text(encoding="utf-8")
    if "\nfrom skfolio" in text:
        pytest.importorskip("skfolio")  # which the test extra cannot hold: see that page
    results = run_examples.run(page, text)
    assert len(results) == len(re.findall(r"(?m)^ *```python", text))
    assert run_examples.rewrite(page, text, results)[0] == text


def write(folder, text):
    page = folder / "page.md"
    page.write_text(text)
    return page


def block(code, language="python"):
    return f"```{language}\n{code}\n```"


def test_output_is_added_replaced_and_removed(tmp_path):
    first, second, third = block("a = 2\nprint(a)"), block("print(a * 3)"), block("b = a")
    stale, prose = block("old", "text"), "Prose.\n\n" + block("not an output", "text")
    page = write(tmp_path, "\n\n".join([first, second, stale, third, stale, prose]) + "\n")
    before = page.read_text()
    assert run_examples.main(["--check", str(page)]) == 1
    assert page.read_text() == before

    assert run_examples.main([str(page)]) == 0
    wanted = [first, block("2", "text"), second, block("6", "text"), third, prose]
    assert page.read_text() == "\n\n".join(wanted) + "\n"
    assert run_examples.main(["--check", str(page)]) == 0


def test_figures_keep_their_descriptions_and_go_with_their_code(tmp_path):
    other = "![Drawn elsewhere](figures/page-speed.png)\n"
    page = write(tmp_path, f"{block(DRAW)}\n\n![A line](figures/page-7.png)\n\n{other}")
    run_examples.main([str(page)])
    assert page.read_text() == f"{block(DRAW)}\n\n![A line](figures/page-1.png)\n\n{other}"
    assert (tmp_path / "figures/page-1.png").read_bytes().startswith(b"\x89PNG")

    page.write_text(page.read_text().replace(DRAW, "pass"))
    run_examples.main([str(page)])
    assert page.read_text() == f"{block('pass')}\n\n{other}"
    assert not (tmp_path / "figures/page-1.png").exists()


def test_blocks_in_lists_run_and_quoted_ones_do_not(tmp_path):
    quoted = f"````markdown\n{block('1 / 0')}\n````\n\n"
    listed = "1. Item\n\n   ```python\n   print(1)\n   ```\n"
    page = write(tmp_path, quoted + listed)
    for _ in range(2):
        run_examples.main([str(page)])
        assert page.read_text() == quoted + listed + "\n   ```text\n   1\n   ```\n"


def test_a_failure_points_at_the_line_of_the_page(tmp_path):
    page = write(tmp_path, f"# Title\n\n{block('a = 1')}\n\n{block('a / 0')}\n")
    with pytest.raises(ZeroDivisionError) as caught:
        run_examples.run(page, page.read_text())
    frame = traceback.extract_tb(caught.tb)[-1]
    assert (frame.filename, frame.line) == (str(page), "a / 0")


def test_a_page_runs_like_a_script_in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = (
        "import pathlib, pickle\ndef f(): pass\n"
        "pathlib.Path('f.pickle').write_bytes(pickle.dumps(f))\nprint(__name__)"
    )
    assert run_examples.run(tmp_path / "page.md", block(code))[0].printed == "__main__\n"
    assert not list(tmp_path.iterdir())
    with pytest.raises(NameError):
        run_examples.run(tmp_path / "page.md", block("f"))
