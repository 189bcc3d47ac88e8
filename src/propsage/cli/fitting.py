"""The `fit` command."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
import typer.core

import propsage
from propsage.cli.options import (
    AsOf,
    Budget,
    Data,
    Effort,
    Ignore,
    Keep,
    Labels,
    LabelTime,
    Neg,
    Pos,
    Query,
    RayAddress,
    RayStorage,
    SchemaFile,
    Time,
    Workers,
    assignments,
    check_paths,
)
from propsage.cli.terminal import command_as_typed, say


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
    for_serving: Annotated[bool, typer.Option("--for-serving", help="Refuse now what serve would refuse.")] = False,
    workers: Workers = 1,
    ray_address: RayAddress = None,
    ray_storage: RayStorage = None,
) -> None:
    """Train a model, and write it to a folder."""
    from propsage.bundle import check_destination
    from propsage.report import facts, summary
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
        for_serving=for_serving,
        checkpoints=output.resolve().with_name(f".{output.resolve().name}.checkpoints"),
        workers=workers,
        ray_address=ray_address,
        ray_storage=ray_storage,
        progress=True,
    )
    assert model.report.provenance is not None
    report = replace(model.report, provenance=replace(model.report.provenance, command=command_as_typed()))
    replace(model, report=report).save(output)
    at_option = "--at KEYS " if labels else "--at ATOMS "
    following = (
        f"propsage predict {shlex.quote(str(output))} NEW_DATA {'' if target or query else at_option}-o scores.csv"
    )
    say(["Will the figure hold?", *(f"  {line}" for line in audit_lines(report)), ""])
    say(facts.fit_note_lines(report, model.schema, str(output / "report.html")))
    say(["", *facts.fact_lines(report), ""])
    say([*summary.metric_lines(summary.held_out(report)), *facts.baseline_lines(report)])
    say([*summary.verdict_lines(report), "", f"Wrote {output}. Next: {following}"])
