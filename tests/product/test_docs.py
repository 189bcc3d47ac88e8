"""The docs' examples run, their links lead somewhere, and the table of settings is true."""

import re
from pathlib import Path

import pytest
from commands import follow

from propsage.config import Settings, request_settings

ROOT = Path(__file__).parents[2]


@pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
@pytest.mark.parametrize("page", ["usage.md", "pyg.md", "serving.md"])
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    exec(example, {})


def test_the_quick_start_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow("index.md")
    assert len((tmp_path / "demo" / "scores.csv").read_text().splitlines()) == 401


def test_links_lead_to_files_and_headings():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", name).lower().replace(" ", "-") for name in headings], (
                    page.name,
                    anchor,
                )


def test_the_table_of_settings_is_true():
    rows = re.findall(
        r"^\| `(\w+)` \| (\S+) \| (\S+) \| (\S+) \|", (ROOT / "docs" / "settings.md").read_text(), re.MULTILINE
    )
    assert [name for name, *_ in rows] == list(Settings.model_fields)
    for place, preset in enumerate([None, "propinit", "hetsage"], 1):
        assert (
            Settings(**{row[0]: row[place] for row in rows if row[place] != "unset"}).model_dump()
            == request_settings(preset).settings.model_dump()
        )
