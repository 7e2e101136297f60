"""Gives each fuzz target its seeds, and the inputs in findings/ that have shown a fault."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import seeds

REPLAYERS = Path(os.environ["FUSEGRAPH_TEST_REPLAYERS"])
TARGETS = os.environ["FUSEGRAPH_TEST_TARGETS"].split()
FINDINGS = Path(__file__).parent / "findings"


class Replay(unittest.TestCase):
    def replay(self, target, paths, **settings):
        command = [REPLAYERS / f"replay_{target}", *paths]
        run = subprocess.run(
            command, capture_output=True, text=True, errors="replace", env=os.environ | settings
        )
        self.assertEqual(run.returncode, 0, run.stdout + run.stderr)
        return run.stdout.splitlines()

    def test_the_seeds_are_accepted_so_that_fuzzing_starts_deep_in_each_reader(self):
        for target in TARGETS:
            with self.subTest(target), tempfile.TemporaryDirectory() as folder:
                seeds.write(target, Path(folder))
                paths = sorted(Path(folder).glob("seeds/*"))
                paths = [path for path in paths if not path.name.startswith(("sample", "call"))]
                self.assertTrue(paths)
                self.assertEqual(
                    self.replay(target, paths), [f"{path}: accepted" for path in paths]
                )

    def test_no_finding_shows_its_fault(self):
        for target in TARGETS:
            if found := sorted(FINDINGS.glob(f"{target}/*")):
                with self.subTest(target):
                    self.replay(target, found, FUSEGRAPH_FUZZ_ARCH="sm_90")


if __name__ == "__main__":
    unittest.main()
