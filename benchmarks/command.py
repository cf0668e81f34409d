"""Wall time of the command on a small file, start-up included, against its budgets.

python benchmarks/command.py
"""

import os
import subprocess
import sys
import tempfile
import time

FIT = "fit example:breast_cancer --target diagnosis --out model.json"
BUDGETS = {  # seconds
    "--help": 0.3,
    "fit --help": 0.3,
    FIT: 2.5,
    "fit example:penguins --target species": 2.5,
    "fit example:concrete --target compressive_strength": 2.5,
    "predict model.json example:breast_cancer --out scored.csv": 0.8,
}


def time_command(command: str, directory: str, **environment: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "lineal", *command.split()],
        cwd=directory,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | environment,
        check=True,
        capture_output=True,
    )
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        print("seconds  budget  command")
        for command, budget in BUDGETS.items():
            _, *warm = (time_command(command, directory) for _ in range(6))
            print(f"{sorted(warm)[2]:7.2f}  {budget:6}  lineal {command}")
        first = time_command(FIT, directory, NUMBA_CACHE_DIR=directory)
        print(f"{first:7.2f}  {20:6}  the first fit, which compiles")


if __name__ == "__main__":
    main()
