"""The guides, followed from top to bottom: a month in production on PostgreSQL, notebooks, and export."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest
from commands import follow as follow_page
from commands import run

import propsage
from propsage.config import request_settings

GUIDE = Path(__file__).parents[2] / "docs" / "nightly.md"


def follow(language, code, url):
    """Run one block, and return what it printed."""
    if language == "sql":
        psql = [shutil.which("psql") or pytest.skip("install psql"), "-qX", "-v", "ON_ERROR_STOP=1", url]
        return subprocess.run(psql, input=code, text=True, stdout=subprocess.PIPE, check=True).stdout
    printed = ""
    for line in code.replace("\\\n", "").splitlines():
        program, *arguments = (word.replace("$DB", url) for word in shlex.split(line, comments=True))
        if program == "mv":
            shutil.move(*arguments)
            continue
        result = run(*arguments)
        assert result.status == (3 if line.endswith("# exits with 3") else 0), (line, result.error)
        printed += result.out + result.error
    return printed


def words(line):
    """A line without its figures, which differ from one machine to the next."""
    return " ".join(re.findall(r"\b[A-Za-z_]{2,}\b", re.sub(r"postgresql://\S+|\d decisions? change.*", "", line)))


@pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
def test_the_pages_on_notebooks_and_export(tmp_path, monkeypatch):
    def quick(preset, changes, epochs):
        return request_settings(preset, changes | {"width": 8, "audit": False, "study": False}, 1)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("propsage.api.fitting.request_settings", quick)
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", GUIDE.with_name("notebooks.md").read_text(), re.DOTALL)), names)
    assert names["new"]["risk"].between(0, 1).all()
    assert names["report"].target.startswith("payments.")
    follow_page("export.md")
    assert len(Path("scores.csv").read_text().splitlines()) == 8001


def test_the_month(new_postgresql, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    database = new_postgresql()
    url = database.url.replace(database.password, quote(database.password, safe=""))
    printed = ""
    for language, code in re.findall(r"```(\w+)\n(.*?)```", GUIDE.read_text(), re.DOTALL):
        if language == "text":
            assert {words(line) for line in code.splitlines()} - {"", *map(words, printed.splitlines())} == set()
        else:
            printed = follow(language, code, url)

    assert database.rows("SELECT count(*), count(DISTINCT payment_id) FROM scores") == [(12_001, 12_001)]
    assert database.rows("SELECT count(DISTINCT model_id) FROM scores") == [(2,)]
    assert "scores" not in propsage.load("live.model").schema.tables
    mended = "SELECT payment_id, probability FROM scores NATURAL JOIN payments WHERE created_at::date = '2026-03-09'"
    appended = dict(database.rows(mended))
    full = propsage.load("march.model").predict(f"{url}?schema=public", notes=[])
    full = dict(full.filter(full["payment_id"].is_in(list(appended)))["payment_id", "probability"].rows())
    assert len(appended) > 50
    assert appended == pytest.approx(full, abs=1e-5)
