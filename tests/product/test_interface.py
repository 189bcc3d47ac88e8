"""The public names, and messages that name an option as their reader would write it."""

import ast
import inspect
import re
from pathlib import Path

import pytest
import typer.main
from commands import run

import propsage
from propsage import cli, nn
from propsage.errors import argument, command_line

SOURCE = Path(propsage.__file__).parent

ERRORS = (
    "DataError DriftError ModelError PropsageError PropsageWarning SchemaError SettingError StoreError StoreUnavailable"
)
RESULTS = "Answer Discovery Evaluation Explanation Note Removal Report Schema Settings"
CALLS = "Live Model fit inspect labels load"
MEMBERS = {
    "Model": "base embed evaluate explain export predict save schema settings to_hetero_data write",
    "Live": "add change close explain is_busy performance refresh remove score score_each state store_is_up "
    "wait_for_erasure",
}


def test_the_public_names():
    assert dir(propsage) == sorted(f"{ERRORS} {RESULTS} {CALLS}".split())
    assert [getattr(propsage, name).__name__ for name in dir(propsage)] == dir(propsage)
    assert {"HetSAGE", "PropInit"} <= set(nn.__all__)


@pytest.mark.parametrize("name", MEMBERS)
def test_the_public_members(name):
    assert [member for member in dir(getattr(propsage, name)) if not member.startswith("_")] == MEMBERS[name].split()


def nodes_outside_the_command():
    for path in SOURCE.rglob("*.py"):
        if path.parent.name != "cli":
            yield from ((path.name, node) for node in ast.walk(ast.parse(path.read_text())))


def flags():
    commands = typer.main.get_command(cli.app).commands.values()
    return {flag for command in commands for option in command.params for flag in option.opts if flag.startswith("-")}


def test_no_message_outside_the_command_spells_a_flag_itself():
    nodes = list(nodes_outside_the_command())
    docstrings = {node.value for _, node in nodes if isinstance(node, ast.Expr)}
    own_flags = flags()
    spelt = [
        (name, node.lineno, flag)
        for name, node in nodes
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings
        for flag in re.findall(r"(?<![\w(-])--[a-z][a-z-]+|(?<!\S)-o\b", node.value)
        if flag in own_flags and flag != "--quiet"  # SWI-Prolog has that one too
    ]
    assert spelt == []


def test_every_argument_that_a_message_names_is_both_a_keyword_and_a_flag():
    calls = [getattr(propsage, name) for name in CALLS.split()]
    calls += [
        member for kind in (propsage.Model, propsage.Live) for _, member in inspect.getmembers(kind, inspect.isfunction)
    ]
    keywords = {name for call in calls for name in inspect.signature(call).parameters}
    named = {
        node.args[0].value
        for _, node in nodes_outside_the_command()
        if isinstance(node, ast.Call)
        and ast.unparse(node.func) == "argument"
        and isinstance(node.args[0], ast.Constant)
    }
    assert len(named) > 10
    assert named - keywords == {"token_file"}  # only the command starts a server
    with command_line():
        assert {argument(name) for name in named} <= flags()


def test_one_mistake_is_told_in_keywords_to_python_and_in_flags_to_the_command(tmp_path):
    with pytest.raises(propsage.SettingError, match="Give label_time= or label_delay=,"):
        propsage.fit(tmp_path, "a.b", label_time="c", label_delay="1d")
    result = run(
        "fit", tmp_path, "--target", "a.b", "--label-time", "c", "--label-delay", "1d", "-o", tmp_path / "model"
    )
    assert "Give --label-time or --label-delay," in result.error
