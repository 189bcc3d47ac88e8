"""The manual's commands and schema files work, on made-up data under the names that it uses.

Those that name another machine are only parsed. The Python examples and the guides have tests of their own.
"""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import polars as pl
import pytest
import typer.main
import yaml
from commands import run
from serving import Server

import propsage
from propsage import cli
from propsage.api import fitting
from propsage.config import request_settings
from propsage.example import make_shop, write_shop
from propsage.schema import read_schema

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
QUICK = {"max_epochs": 1, "width": 8, "blend": False, "trees": False, "study": False, "audit": False, "refit": False}


def blocks(page, language):
    return re.findall(rf"```(?:{language})\n(.*?)```", PAGES[page].read_text(), re.DOTALL)


def commands(page):
    """The arguments of each `propsage` command on a page."""
    text = "".join(blocks(page, "sh|console")).replace("\\\n", "")
    return [shlex.split(line, comments=True) for line in re.findall(r"^(?:\$ )?propsage (.*)", text, re.MULTILINE)]


def run_all(lines):
    assert lines
    for arguments in lines:
        result = run(*arguments)
        assert result.status == 0, (arguments, result.error)


@pytest.fixture(autouse=True)
def quick_fits_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        fitting, "request_settings", lambda preset, changes, epochs: request_settings(preset, changes | QUICK, epochs)
    )


@pytest.fixture
def shop():
    assert run("example", "made", "--payments", 400).status == 0
    shutil.move("made/history", "shop")
    shutil.move("made/new", "new")


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_every_command_has_valid_arguments(page):
    group = typer.main.get_command(cli.app)
    for name, *arguments in commands(page):
        assert group.commands[name].make_context(name, arguments).params


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "yaml")])
def test_every_schema_file_is_valid(page):
    for text in blocks(page, "yaml"):
        if "tables" in (stated := yaml.safe_load(text)):
            Path("schema.yaml").write_text(text)
            assert read_schema("schema.yaml").tables.keys() == stated["tables"].keys()


def test_the_demo_is_fitted_explained_served_and_fitted_again():
    run_all([line for line in commands("index.md") if line[0] in ("example", "fit")])
    run_all(commands("summaries.md"))
    run_all([line for line in commands("evaluation.md") if line[0] == "explain"])
    assert Path("p6848.svg").read_text().startswith("<svg")

    (request,) = re.findall(r"^curl .*?'\{.*?\}'$", "".join(blocks("serving.md", "sh")), re.DOTALL | re.MULTILINE)
    with Server("demo/model") as server:
        curl = shlex.split(request.replace("localhost:8000", server.url))
        answer = subprocess.run([*curl, "--fail", "--noproxy", "*"], capture_output=True, check=True).stdout
    assert yaml.safe_load(answer)["scores"][0]["payment_id"] == "p9001"
    run_all([line for line in commands("serving.md") if "demo/model.store" in line])
    assert propsage.load("demo/model").report.nodes["payments"] == 6401


def test_the_readme(monkeypatch):
    monkeypatch.setattr("propsage.example.write_shop", lambda folder, _, seed: write_shop(folder, 400, seed))
    monkeypatch.setattr("propsage.training.ranker_trees._MOST_ROUNDS", 10)
    monkeypatch.setattr("propsage.training.ranker._EXAMPLES", 500)
    run_all(commands("README.md"))
    assert pl.read_csv("demo/scores.csv").height == 80
    assert pl.read_csv("demo/churn.csv").columns == ["user_id", "as_of", "prediction", "probability"]
    assert pl.read_csv("market/top.csv")["rank"].max() == 10

    names = {}
    exec(blocks("README.md", "python")[0], names)
    assert names["scores"]["reason_1"].count() == 80


def test_the_page_on_schemas(shop):
    run_all(commands("schema.md"))
    assert propsage.load("model").schema.tables["payments"].time == "created_at"


def test_the_page_on_logic(shop):
    necklaces = ROOT / "examples" / "necklaces"
    shutil.copytree(necklaces, "trains")
    for source, name in [("lucky.b", "bk.pl"), ("lucky.f", "yes.pl"), ("lucky.n", "no.pl")]:
        shutil.copy(necklaces / source, name)
    shutil.copy(ROOT / "examples" / "more_necklaces.pl", "new_facts.pl")
    Path("atoms.pl").write_text("lucky(n81).\nlucky(n82).\n")
    Path("rules.pl").write_text(blocks("logic.md", "prolog")[-1])
    run_all(commands("logic.md"))
    assert pl.read_csv("scores.csv")["example"].to_list() == ["lucky(n81)", "lucky(n82)"]


def test_the_example_of_rdf():
    users = make_shop(150)["users"].with_columns(iri="urn:person:" + pl.col("user_id"))
    triples = [f"<{iri}> <urn:age> {age} ; <urn:in> <urn:{country}> .\n" for _, country, age, iri in users.rows()]
    Path("institute.ttl").write_text("".join(triples))
    users.select("iri", label=pl.col("country") < "GB").write_csv("people.csv")
    run_all([line for line in commands("data.md") if "institute.ttl" in line])
    assert propsage.load("model").report.task == "binary"
