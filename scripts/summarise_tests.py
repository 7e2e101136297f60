"""Adds up Meson's test logs: names what was skipped or failed, and ends with the totals."""

import json
import sys
from pathlib import Path


def last_line(text: str) -> str:
    lines = text.strip().splitlines()
    return lines[-1] if lines else ""


def main(logs: list[Path]) -> int:
    passed = failed = skipped = 0
    for log in logs:
        build = log.parent.parent
        lines = log.read_text(errors="replace").splitlines() if log.exists() else []
        if not lines:
            print(f"failed: {build}: no tests ran")
            failed += 1
        for test in map(json.loads, lines):
            if test["result"] in ("OK", "EXPECTEDFAIL"):
                passed += 1
            elif test["result"] == "SKIP":
                reason = last_line(test.get("stdout", "")) or last_line(test.get("stderr", ""))
                print(f"skipped: {build}: {test['name']} ({reason})")
                skipped += 1
            else:
                print(f"failed: {build}: {test['name']} ({test['result']})")
                failed += 1
    print(f"{passed} passed, {failed} failed, {skipped} skipped")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main([Path(argument) for argument in sys.argv[1:]]))
