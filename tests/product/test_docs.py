"""The docs' examples run and print what they show, their links lead somewhere, and the reference is up to date."""

import re
import runpy
from pathlib import Path

import pytest
from commands import follow

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


@pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
@pytest.mark.parametrize("page", ["usage.md", "pyg.md", "serving.md"])
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    exec(example, {})


def wording(text):
    """The text without its figures, which depend on the machine, or the spaces that line them up."""
    return " ".join(re.sub(r"[+-]?\d[\d.,]*", "0", text).split())


def test_the_quick_start_runs_and_prints_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = wording(follow("index.md"))
    shown = "".join(re.findall(r"```text\n(.*?)```", (DOCS / "index.md").read_text(), re.DOTALL)).splitlines()
    assert [line for line in shown if line != "..." and wording(line) not in printed] == []
    assert len((tmp_path / "demo" / "scores.csv").read_text().splitlines()) == 1601


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_links_lead_to_files_and_headings():
    broken = []
    for page in [*ROOT.glob("*.md"), *DOCS.rglob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, path, anchor))
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in DOCS.rglob("*.md") if f"({page.relative_to(ROOT).as_posix()})" not in readme] == []


def test_the_reference_pages_are_those_of_the_code():
    for page, text in runpy.run_path(str(DOCS / "generate.py"))["pages"]().items():
        assert page.read_text(encoding="utf-8") == text, f"Run `python docs/generate.py` to update {page.name}."
