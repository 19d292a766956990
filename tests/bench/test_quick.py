import subprocess
import sys
from pathlib import Path


def test_the_benchmark_prints_the_chosen_rows_and_cleans_up(scratch):
    argv = [sys.executable, "-m", "tests.bench", "--quick", "--in", scratch, "sed", "moves"]
    printed = subprocess.run(argv, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True, check=True).stdout
    rows = [line.strip("| ").split(" | ") for line in printed.splitlines() if "×" in line]
    assert [target for _, _, target in rows] == ["3×", "1.5×", "2.5×"]
    assert list(scratch.iterdir()) == []
