"""Runs PROGRAM, and fails unless it succeeds and prints exactly the LINEs that follow it."""

import os
import subprocess
import sys


def main(program: str, *expected: str) -> None:
    run = subprocess.run([os.path.abspath(program)], stdout=subprocess.PIPE, text=True, check=False)
    printed = run.stdout.splitlines()
    if run.returncode != 0 or printed != list(expected):
        sys.exit(f"{program} gave status {run.returncode} and {printed}; expected 0 and {expected}")


if __name__ == "__main__":
    main(*sys.argv[1:])
