"""write_metadata.py PYPROJECT VERSION FOLDER: writes what pip would of the package's entry points.

PyTorch then finds the back end in a build folder that is on PYTHONPATH.
"""

import re
import sys
from pathlib import Path

_GROUP = re.compile(r"^\[project\.entry-points\.(\w+)\]\n((?:\w.*\n)+)", re.MULTILINE)


def main(project: Path, version: str, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    (folder / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: fusegraph\nVersion: {version}\n"
    )
    groups = (f"[{name}]\n{lines}" for name, lines in _GROUP.findall(project.read_text()))
    (folder / "entry_points.txt").write_text("".join(groups).replace('"', ""))
    folder.touch()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
