"""Writes the reference pages from the code: `python docs/generate.py`.

The pages are committed, so that they can be read without building the site. A test fails if one is out of date.
"""

import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer.main

import propsage
from propsage.cli import app
from propsage.config import PRESETS, Settings, request_settings
from propsage.example import make_shop
from propsage.live.served import load_model
from propsage.server.specification import specify

MARKER = "<!-- The rest of this page is written by docs/generate.py. -->"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cells) + " |" for cells in lines)


def code(text: str) -> str:
    """Text in backticks. A bar would end a table's cell, so alternatives are joined with commas."""
    return ", ".join(f"`{part}`" for part in text.split("|"))


def commands() -> Iterator[str]:
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [parameter.metavar for parameter in command.params if parameter.param_type_name == "argument"]
        yield f"## {name}"
        yield " ".join(command.help.split())
        yield f"```text\npropsage {name} {' '.join(arguments)} [OPTIONS]\n```"
        yield table(["Argument", "Value", "Meaning"], map(_parameter_row, command.params))


def _parameter_row(parameter: Any) -> list[str]:
    if parameter.param_type_name == "argument":
        return [code(parameter.metavar), "", parameter.help]
    sentences = [parameter.help]
    if parameter.required:
        sentences.append("Required.")
    elif parameter.default is not None and not parameter.is_flag:
        sentences.append(f"The default is {parameter.default}.")
    if parameter.envvar:
        sentences.append(f"`{parameter.envvar}` also sets it.")
    flags = code("|".join([*parameter.opts, *parameter.secondary_opts]))
    return [flags, "" if parameter.is_flag else code(parameter.metavar), " ".join(sentences)]


def settings() -> Iterator[str]:
    columns = [request_settings(preset).settings for preset in (None, *PRESETS)]
    rows = []
    for name, field in Settings.model_fields.items():
        meaning = field.description
        if get_origin(field.annotation) is Literal:
            meaning += f" One of {code('|'.join(get_args(field.annotation)))}."
        rows.append([code(name), *(_as_typed(getattr(column, name)) for column in columns), meaning])
    yield table(["Name", "Default", *map(code, PRESETS), "Meaning"], rows)


def _as_typed(value: Any) -> str:
    """A setting's value, as `--set` takes it."""
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    if isinstance(value, float):
        return f"{value:g}"
    return "unset" if value is None else str(value).lower()


def http() -> Iterator[str]:
    errors = {}
    for path, operations in _openapi()["paths"].items():
        for method, operation in operations.items():
            yield f"## {method.upper()} {path}"
            yield f"{operation['summary']}."
            answers = operation["responses"]
            places = {"query": "The URL", "header": "A header"}
            rows = [[code(one["name"]), places[one["in"]], one["description"]] for one in operation["parameters"]]
            rows += _field_rows(operation.get("requestBody", {}), "The body")
            rows += _field_rows(answers.pop("200"), "The answer")
            if rows:
                yield table(["Name", "Where", "Meaning"], rows)
            yield f"Its [errors](#errors) are {', '.join(answers)}."
            errors |= {status: answer["description"] for status, answer in answers.items()}
    yield "## Errors"
    yield table(["Status", "Meaning"], sorted(errors.items()))


def _openapi() -> dict[str, Any]:
    """A server's description of itself. That takes a model, but only the rows' columns depend on which."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        model = propsage.fit(make_shop(200), "payments.is_fraud", epochs=1, settings={"audit": False}, progress=False)
        model.save(folder)
        return specify(load_model(Path(folder)))


def _field_rows(message: dict[str, Any], place: str) -> list[list[str]]:
    schema = message.get("content", {}).get("application/json", {}).get("schema", {})
    return [[code(name), place, field.get("description", "")] for name, field in schema.get("properties", {}).items()]


def pages() -> dict[Path, str]:
    """What each reference page should hold. The text above its marker is kept."""
    texts = {}
    for sections in (commands, settings, http):
        path = Path(__file__).with_name(f"{sections.__name__}.md")
        introduction, _ = path.read_text(encoding="utf-8").split(MARKER)
        texts[path] = introduction + "\n\n".join([MARKER, *sections()]) + "\n"
    return texts


if __name__ == "__main__":
    for page, content in pages().items():
        page.write_text(content, encoding="utf-8")
