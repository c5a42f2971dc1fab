import re
import subprocess
import sys


def test_the_demo_keeps_most_of_the_profit_with_less_of_the_tail(tmp_path):
    command = [sys.executable, "-W", "error", "-m", "cvar_opt"]
    output = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout

    rows = re.findall(r"^  \S.*? +\d+% +(-?[\d,]+) +(-?[\d,]+)$", output, flags=re.MULTILINE)
    (profit, tail), (our_profit, our_tail) = (
        [int(n.replace(",", "")) for n in row] for row in rows
    )
    assert our_profit > 0.8 * profit > 0
    assert our_tail < 0.7 * tail

    assert re.search(r"optimal +True", output)
    excesses = [float(excess) for excess in re.findall(r"(-?\d+\.\d\d)%", output)]
    assert len(excesses) == 3
    assert 0 <= min(excesses) < max(excesses)
