"""The README and the manual run as they are written."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import jax
import pytest

import rnnpred as rp
from rnnpred.cli import main
from tests.signals import write

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BRIEFLY = {"train": ["--network", "paper", "--steps", "20"]}


def blocks(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


def commands(page):
    lines = (shlex.split(line, comments=True) for line in blocks(page, "sh").splitlines())
    return [words[1:] for words in lines if words[:1] == ["rnnpred"]]


def prose(page):
    if page.suffix == ".ipynb":
        cells = json.loads(page.read_bytes())["cells"]
        return "".join("".join(c["source"]) for c in cells if c["cell_type"] == "markdown")
    return re.sub(r"```.*?```|\n    [^\n]*", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clips = rp.demo_corpus()
    write(tmp_path / "speech.wav", clips[0].audio.samples)
    for part, ids in {"train": ["cori/barn", "john/barn"], "test": ["ljspeech/barn"]}.items():
        for clip in map(clips.__getitem__, ids):
            (folder := Path("corpus", part, clip.speaker)).mkdir(parents=True)
            for file in (clip.path, *clip.label_files):
                shutil.copy(file, folder)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "python") or commands(p)], ids=lambda page: page.name
)
@pytest.mark.slow
def test_the_examples_run(page, users_folder):
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        exec(blocks(page, "python"), {"__name__": __name__})
    for words in commands(page):
        assert main([*words, *BRIEFLY.get(words[0], [])]) == 0, words


@pytest.mark.parametrize("page", [*PAGES, *ROOT.glob("docs/*/*.ipynb")], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    readme = prose(ROOT / "README.md")
    pages = [*ROOT.glob("docs/*.md"), *ROOT.glob("docs/*/*.ipynb")]
    assert [page.name for page in pages if page.relative_to(ROOT).as_posix() not in readme] == []


def test_the_api_reference_is_what_the_docstrings_say():
    made = runpy.run_path(str(ROOT / "scripts/make_reference.py"))["reference"]()
    assert made == (ROOT / "docs/api.md").read_text("utf-8"), "run scripts/make_reference.py"
