"""The verifier reads a validator's table in the forms that people write, or names the cause."""

import csv
import gzip
import io
import re
import sys

import numpy as np
import pandas as pd
import pytest

import cvar_opt as co
from cvar_opt import verify
from cvar_opt.terms import CVaR, Linear

NAMES = ["Bonds", "US Equity", "Société"]
LOSSES = pd.DataFrame(
    np.random.default_rng(0).normal(size=(8, 3)), pd.bdate_range("2024-01-01", periods=8), NAMES
)
BOOK = pd.DataFrame([[1234.5, -20.25], [-3000, 1500], [0.125, 1e6]], columns=["motor", "home"])


@pytest.fixture
def said(tmp_path, capsys):
    """Solve on some losses, and return the verifier's status and words for a file's content."""

    def run(losses, content, name="losses.csv"):
        co.minimize_cvar(losses, 0.5).save(tmp_path / "proof.npz", data=False)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        status = verify.main([str(tmp_path / "proof.npz"), str(tmp_path / name)])
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    "content",
    [
        LOSSES.to_csv(),
        LOSSES.to_csv(header=False, index=False),
        LOSSES.reset_index().to_csv(quoting=csv.QUOTE_ALL),
        LOSSES.set_axis(range(3), axis=1).reset_index(drop=True).to_csv(),
        LOSSES.to_csv(sep=";", decimal=",", lineterminator="\r\n").encode("utf-8-sig"),
        LOSSES.to_csv(decimal=","),
        LOSSES.to_csv(sep="\t").encode("cp1252"),
        LOSSES.to_csv(sep=" ", index_label=False),
        LOSSES[NAMES[::-1]].assign(other=1.5, note="checked").to_csv(),
        LOSSES.rename(columns=lambda name: name.upper().replace(" ", ".")).to_csv(),
        "Losses, 2024\n\n" + LOSSES.to_csv(lineterminator=",\n,,\n") + "Total,1,2,3\nSource: us",
    ],
    ids=range(11),
)
def test_the_forms_of_a_table(said, content):
    assert said(LOSSES, content)[0] == 0


@pytest.mark.parametrize(
    "content",
    [
        'motor,home\n"1,234.50",(20.25)\n"(3,000)","$1,500"\n12.5%,1E+06\n',
        "motor;home\n1.234,5;20,25-\n-3.000;1.500\n0,125;1.000.000\n",
        "motor\thome\n1\u00a0234,5\t\u221220,25\n-3 000\t1 500\n0,125\t1 000 000\n",
    ],
    ids=["English", "German", "French"],
)
def test_numbers_as_a_spreadsheet_shows_them(said, content):
    assert said(BOOK, content)[0] == 0


def test_other_suffixes(said):
    np.savetxt(text := io.StringIO(), BOOK, header="motor home")
    assert said(BOOK, text.getvalue(), "losses.txt")[0] == 0
    assert said(BOOK, gzip.compress(BOOK.to_csv().encode()), "LOSSES.CSV.GZ")[0] == 0


@pytest.mark.parametrize("types", [np.float32, {"Bonds": np.float32}], ids=["all", "one column"])
def test_float32(said, types):
    assert said(single := LOSSES.astype(types), single.to_csv())[0] == 0


@pytest.mark.parametrize(
    "names",
    [[30, 10, 20], pd.date_range("2030", periods=3), pd.MultiIndex.from_product([["a"], [*"xyz"]])],
    ids=["numbers", "dates", "tuples"],
)
def test_names_that_are_not_text(said, names):
    losses = LOSSES.set_axis(names, axis=1)
    assert said(losses, losses.iloc[:, [1, 2, 0]].to_csv())[0] == 0


def test_rows_that_are_left_out_are_counted(said):
    status, words = said(LOSSES[3:], LOSSES.to_csv())
    assert status == 0
    assert "lines 5 to 9 (rows of numbers left out above them: 3)" in words


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ((-LOSSES).to_csv(), "opposite sign"),
        (LOSSES[::-1].to_csv(), "reverse order"),
        (LOSSES.to_csv(float_format="%.6g"), "rounded.* 6 digits"),
        (LOSSES[1:].to_csv(), r"\(7, 3\).*\(8, 3\)"),
        (LOSSES.replace(LOSSES.iloc[2, 1], "#N/A").to_csv(), "line 4, column 3 has '#N/A'"),
        (LOSSES.set_axis(NAMES[::-1], axis=1).to_csv(), "names on other columns"),
        (LOSSES.rename(columns={"Bonds": "Gold"}).to_csv(), "lacks.*'Bonds'.*'Gold'"),
        (LOSSES.to_csv() + "2024-02-01,1,2,3", "not its numbers"),
        (LOSSES.to_csv().encode("utf-16"), "UTF-8"),
        ("", r"shape \(0, 0\)"),
    ],
    ids=range(10),
)
def test_a_table_that_does_not_match(said, content, cause):
    status, words = said(LOSSES, content)
    assert status == 2
    assert re.search(f"losses.csv is refused.*{cause}", words)


def test_show_names_the_limits_on_any_console(tmp_path, monkeypatch):
    limits = {"株式": Linear({"US Equity": 1}) <= 0.9, "tail": CVaR(LOSSES, 0.75) <= 9}
    rows = pd.DataFrame([[1, 0, 1]], ["pair"], NAMES)
    solution = co.minimize(CVaR(LOSSES, 0.5), limits, lower=0, budget=1, A_ub=rows, b_ub=[0.8])
    solution.save(tmp_path / "proof.npz")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert verify.main([str(tmp_path / "proof.npz"), "--show"]) == 0
    shown = sys.stdout.buffer.getvalue().decode("cp1252")
    assert "limit '\\u682a\\u5f0f': 1.0 x[1] <= 0.9" in shown
    assert "limit 'pair': 1.0 x[0] + 1.0 x[2] <= 0.8" in shown
    assert "limit 'tail': 1.0 * CVaR[0.75]" in shown
