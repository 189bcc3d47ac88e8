"""Each command, which imports only what it needs."""

import io
import json
import os
import re
import shlex
import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
import typer.core

import propsage
from propsage.cli.options import (
    AsOf,
    At,
    Budget,
    Data,
    Effort,
    Ignore,
    Keep,
    Labels,
    LabelTime,
    ModelPath,
    MoreData,
    Neg,
    Output,
    Pos,
    Query,
    RayAddress,
    RayStorage,
    Replace,
    SchemaFile,
    Time,
    Workers,
    assignments,
    check_paths,
)
from propsage.errors import Note, PropsageError, SettingError, command_line
from propsage.interrupts import raise_if_interrupted


def _without_passwords(message: str) -> str:
    """Hide the password of every URL. A message may quote any argument, and a URL may be given as the wrong one."""
    from propsage.sources import redact

    return re.sub(r"\w+://\S+", lambda url: redact(url[0]), message)


class _Commands(typer.core.TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if hasattr(error, "format_message"):  # a usage error, whose class differs between Typer's versions
                error.message = _without_passwords(error.message)  # type: ignore[attr-defined]
            raise


app = typer.Typer(
    cls=_Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _say(lines: Iterable[str], *, error: bool = False) -> None:
    """Print lines. Names and values in them come from users' files, so control characters are replaced."""
    for line in lines:
        typer.echo("".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in line), err=error)


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        _say([f"propsage {version('propsage')}"])
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Train a small graph model on related tables, and score rows that it has never seen."""


@app.command()
def inspect(
    data: Data,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the schema here.")
    ] = None,
    schema: SchemaFile = None,
    ignore: Ignore = None,
    keep: Keep = None,
    time: Time = None,
    pos: Pos = None,
    neg: Neg = None,
    budget: Budget = None,
    drawing: Annotated[
        Path | None, typer.Option("--draw", metavar="FILE", help="Draw the schema: .svg or .dot.")
    ] = None,
) -> None:
    """Show the tables, keys, links and column kinds, or a program's predicates, and any warnings."""
    from rich.console import Console

    from propsage.report import inspection, predicates
    from propsage.report.inspection_drawing import check_drawing, draw
    from propsage.schema import write_schema
    from propsage.sources import check_not_an_input

    check_paths(output, drawing)
    if output:
        check_not_an_input(output, schema)
    if drawing:
        check_drawing(drawing)
    if output and output.suffix.lower() not in (".yaml", ".yml"):
        raise SettingError(f"{output} should end in .yaml, as the schema is written there.")
    limits = assignments("--budget", "seconds=600", budget)
    discovery = propsage.inspect(
        data, schema=schema, ignore=ignore or (), keep=keep or (), time=time or (), pos=pos, neg=neg, budget=limits
    )
    if not isinstance(discovery, predicates.LogicDiscovery):
        inspection.show(discovery, Console())
    elif output and not discovery.offered:
        raise SettingError("A logic program has no schema file. Its modes or types say what its arguments are.")
    else:
        predicates.show(discovery, Console())
    if drawing:
        draw(discovery, drawing)
        _say([f"Wrote {drawing}."])
    if output:
        write_schema(discovery.schema, output)
        _say([f"Wrote {output}. Edit it, and give it to fit with --schema."])


@app.command()
def fit(
    data: Data,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The folder to write.")],
    target: Annotated[str | None, typer.Option(metavar="TABLE.COLUMN", help="The column to predict.")] = None,
    query: Query = None,
    as_of: AsOf = None,
    labels: Labels = None,
    pos: Pos = None,
    neg: Neg = None,
    schema: SchemaFile = None,
    ignore: Ignore = None,
    keep: Keep = None,
    time: Time = None,
    label_time: LabelTime = None,
    label_delay: Annotated[str | None, typer.Option(metavar="30d", help="How long a label takes to be known.")] = None,
    positive: Annotated[str | None, typer.Option(metavar="VALUE", help="Which of two labels means yes.")] = None,
    weight: Annotated[str | None, typer.Option(metavar="COLUMN", help="How much each row counts in training.")] = None,
    amount: Annotated[str | None, typer.Option(metavar="COLUMN", help="Also report recall weighted by this.")] = None,
    effort: Effort = None,
    folds: Annotated[int, typer.Option(metavar="N", help="Also cross-validate or, with times, backtest.")] = 0,
    preset: Annotated[
        str | None, typer.Option(metavar="propinit|hetsage", help="A paper's model, as published.")
    ] = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change a setting. Repeatable.")
    ] = None,
    budget: Budget = None,
    epochs: Annotated[int | None, typer.Option(metavar="N", help="Run exactly this many epochs.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed fits the same model.")] = 0,
    workers: Workers = 1,
    ray_address: RayAddress = None,
    ray_storage: RayStorage = None,
) -> None:
    """Train a model, and write it to a folder."""
    from propsage.bundle import check_destination
    from propsage.report import summary
    from propsage.report.audit import audit_lines

    settings = assignments("--set", "width=64", changes)
    limits = assignments("--budget", "seconds=600", budget)
    check_paths(output)
    check_destination(output)
    model = propsage.fit(
        data,
        target,
        query=query,
        as_of=as_of or None,
        labels=labels,
        pos=pos,
        neg=neg,
        schema=schema,
        ignore=ignore or (),
        keep=keep or (),
        time=time or (),
        label_time=label_time,
        label_delay=label_delay,
        positive=positive,
        weight=weight,
        amount=amount,
        effort=effort,
        folds=folds,
        preset=preset,
        settings=settings,
        budget=limits,
        epochs=epochs,
        seed=seed,
        checkpoints=output.resolve().with_name(f".{output.resolve().name}.checkpoints"),
        workers=workers,
        ray_address=ray_address,
        ray_storage=ray_storage,
        progress=True,
    )
    model.save(output)
    report = model.report
    at_option = "--at KEYS " if labels else "--at ATOMS "
    following = (
        f"propsage predict {shlex.quote(str(output))} NEW_DATA {'' if target or query else at_option}-o scores.csv"
    )
    _say(["Will the figure hold?", *(f"  {line}" for line in audit_lines(report)), ""])
    _say([*summary.note_lines(report.notes, str(output / "report.html")), ""])
    _say([*summary.fact_lines(report), ""])
    _say([*summary.metric_lines(summary.held_out(report)), *summary.verdict_lines(report), ""])
    _say([f"Wrote {output}. Next: {following}"])


@app.command()
def labels(
    data: Data,
    query: Query,
    output: Output,
    as_of: AsOf = None,
    schema: SchemaFile = None,
    ignore: Ignore = None,
    keep: Keep = None,
    time: Time = None,
    label_time: LabelTime = None,
    effort: Effort = None,
    replace: Replace = False,
) -> None:
    """Write the examples that a query makes, as a labels file."""
    from propsage import sources
    from propsage.api.labelling import pose
    from propsage.report.summary import note_lines

    destination = sources.check_output(output, replace=replace, inputs=[data, schema])
    notes: list[Note] = []
    names = {"ignore": ignore or (), "keep": keep or (), "time": time or (), "label_time": label_time}
    posed = pose(data, query or "", notes, as_of=as_of or None, schema=schema, effort=effort, **names)
    count = sources.write_table([posed.labels_file()], destination, notes)
    notes = [note for note in dict.fromkeys(notes) if note.kind != "guessed"]
    _say([*note_lines(notes), *posed.statement.lines(), f"Wrote {count:,} examples to {sources.redact(output)}."])


def _write(what: Any, model: Path, output: str, data: list[str] | None, **options: Any) -> None:
    """Write a model's scores, vectors or summaries, and say how many."""
    from propsage.report.summary import note_lines
    from propsage.sources import redact

    notes: list[Note] = []
    count = propsage.load(model).write(output, data or None, what=what, notes=notes, **options)
    noun = "scores" if what == "scores" else "vectors"
    _say([*note_lines(notes), f"Wrote {count:,} {noun} to {redact(output)}."])


@app.command()
def predict(
    model: ModelPath,
    output: Output,
    data: MoreData = None,
    at: At = None,
    as_of: AsOf = None,
    replace: Replace = False,
    workers: Workers = 1,
    ray_address: RayAddress = None,
    ray_storage: RayStorage = None,
) -> None:
    """Score DATA's rows, or with no DATA the remembered rows that have no label. A forecast scores all who qualify."""
    cluster = {"workers": workers, "ray_address": ray_address, "ray_storage": ray_storage}
    _write("scores", model, output, data, at=at, as_of=as_of or None, replace=replace, **cluster)


@app.command()
def embed(
    model: ModelPath,
    output: Output,
    data: MoreData = None,
    at: At = None,
    as_of: AsOf = None,
    replace: Replace = False,
    summaries: Annotated[bool, typer.Option("--summaries", help="Write the summaries, by name, instead.")] = False,
    workers: Workers = 1,
    ray_address: RayAddress = None,
    ray_storage: RayStorage = None,
) -> None:
    """Write a vector for each of DATA's rows, or with no DATA for each remembered row."""
    cluster = {"workers": workers, "ray_address": ray_address, "ray_storage": ray_storage}
    _write(
        "summaries" if summaries else "vectors",
        model,
        output,
        data,
        at=at,
        as_of=as_of or None,
        replace=replace,
        **cluster,
    )


@app.command()
def evaluate(
    model: ModelPath,
    data: MoreData = None,
    labels: Labels = None,
    as_of: AsOf = None,
    pos: Pos = None,
    neg: Neg = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Measure the model on labelled rows, beside a trivial baseline."""
    from propsage.report.summary import metric_lines, note_lines, slice_lines

    notes: list[Note] = []
    evaluation = propsage.load(model).evaluate(
        data or None, labels=labels, as_of=as_of or None, pos=pos, neg=neg, notes=notes
    )
    if as_json:
        _say([json.dumps(asdict(evaluation) | {"notes": list(map(asdict, notes))}, indent=1)])
        return
    _say([*note_lines(notes), *metric_lines({"model": evaluation}), *slice_lines(evaluation)])
    if evaluation.in_sample:
        _say([f"{evaluation.in_sample:,} of these rows are in-sample, so expect less on new ones."])


@app.command()
def explain(
    model: ModelPath,
    key: Annotated[str, typer.Argument(metavar="KEY", help="The row's key; commas part a longer one, or a time.")],
    data: MoreData = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")] = False,
    draw: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the subgraph in this .svg file.")] = None,
) -> None:
    """Say which columns, links and nearby rows moved one score."""
    from propsage.report.explanation import explanation_lines, write_picture
    from propsage.report.summary import note_lines

    check_paths(draw)
    notes: list[Note] = []
    explanation = propsage.load(model).explain(key, data or None, notes=notes)
    if draw:
        write_picture(explanation, draw)
    _say(note_lines(notes), error=True)
    _say([json.dumps(asdict(explanation), indent=1)] if as_json else explanation_lines(explanation))


@app.command()
def serve(
    model: ModelPath,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free one.")] = 8000,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs a token.")] = "127.0.0.1",
    store: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where rows are kept. [default: MODEL.store]")
    ] = None,
    token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Holds the token, if PROPSAGE_TOKEN does not.")
    ] = None,
) -> None:
    """Score and store rows over HTTP."""
    check_paths(token_file)
    try:
        token = token_file.read_text(encoding="utf-8") if token_file else os.environ.get("PROPSAGE_TOKEN") or None
    except (OSError, UnicodeError) as error:
        raise SettingError(f"{token_file} cannot be read: {getattr(error, 'strerror', 'it is not text')}.") from None
    from propsage.server import serve

    serve(model, store, host, port, token and token.strip())


@app.command()
def example(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new folder to write to.")],
    payments: Annotated[int, typer.Option(metavar="N", min=200, help="How many payments to make up.")] = 8000,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="The same seed makes the same shop.")] = 0,
) -> None:
    """Write a small synthetic shop with fraud rings, to try propsage on."""
    from propsage.example import write_shop

    check_paths(folder)
    write_shop(folder, payments, seed)
    history = shlex.quote(str(folder / "history"))
    model = shlex.quote(str(folder / "model"))
    _say([f"Wrote {folder}. Next: propsage fit {history} --target payments.is_fraud --label-delay 3d -o {model}"])


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot spell is no reason to fail
    try:
        with command_line():
            app()
    except PropsageError as error:
        raise_if_interrupted()  # which a reader may have taken for a fault of its file
        _say([f"Error: {_without_passwords(str(error))}"], error=True)
        sys.exit(2)
