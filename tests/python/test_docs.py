"""The manual's samples and the examples run, and its links lead somewhere."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fusegraph as fg

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def samples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    # These need a model or PyTorch, and are run among the ONNX tests and the heavy ones.
    elsewhere = ("onnx.md", "torch.md")
    pages = [page for page in PAGES if samples(page, language) and page.name not in elsewhere]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"^```.*?^```|^    \S.*?$", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the repository."""
    for path, anchor in re.findall(r"\]\(([^)#:\s]*)(?:#([^)]*))?\)", prose(page)):
        yield (page.parent / path).resolve() if path else page.resolve(), anchor


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in [*PAGES, ROOT / "CHANGELOG.md"]
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_readme_lists_every_page():
    listed = {target for target, _ in links(PAGES[0])}
    assert not {page.resolve() for page in PAGES[1:]} - listed


@pages_with("python")
def test_python_samples_run_in_order_and_print_what_their_comments_say(page, tmp_path):
    script = "\n".join(samples(page, "python"))
    promised = re.findall(r"^print\(.*\)  # (.*)$", script, re.MULTILINE)
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert promised and done.stdout.decode().splitlines() == promised


@pages_with("fg")
def test_graph_samples_run_as_on_the_reference(page):
    reference = fg.Context(device_target="reference")
    random = np.random.default_rng(0)
    for text in samples(page, "fg"):
        program = fg.Graph.parse(text).compile()
        inputs = {
            port.name: random.uniform(
                -1, 1, [extent if isinstance(extent, int) else 3 for extent in port.shape]
            ).astype(port.dtype)
            for port in program.ports
            if port.role == "input"
        }
        wanted = fg.Graph.parse(text, context=reference).compile()(**inputs)
        results = program(**inputs)
        assert results and results.keys() == wanted.keys()
        for name, result in results.items():
            np.testing.assert_allclose(result, wanted[name], rtol=1e-3, atol=1e-5)


def test_the_readmes_c_sample_prints_what_its_comment_says(tmp_path):
    libraries = Path(fg.__file__).parents[2] / "src"
    if not (libraries / "libfusegraph.so").exists():
        pytest.skip("the package is not that of a build folder with the C library")
    (source,) = samples(ROOT / "README.md", "c")
    (tmp_path / "example.c").write_text(source)
    places = [f"-I{ROOT}/include", f"-L{libraries}", f"-Wl,-rpath,{libraries}"]
    subprocess.run(["cc", "example.c", *places, "-lfusegraph"], cwd=tmp_path, check=True)
    printed = subprocess.check_output(tmp_path / "a.out", text=True)
    assert f"/* {printed.strip()} */" in source


def test_the_training_example_learns(capsys):
    runpy.run_path(str(ROOT / "examples/train_classifier.py"), run_name="__main__")
    assert float(re.search(r"accuracy (\S+)", capsys.readouterr().out)[1]) > 0.95
