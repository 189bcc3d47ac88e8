"""A fit's results and notes, as text."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from propsage.errors import Note

if TYPE_CHECKING:
    from propsage.bundle import Held, Report

METRIC_NAMES = {
    "auroc": "AUROC",
    "average_precision": "average precision",
    "accuracy": "accuracy",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "micro_f1": "micro-F1",
    "macro_f1": "macro-F1",
    "mae": "mean absolute error",
    "rmse": "root mean squared error",
    "r2": "R squared",
}
_KINDS = ("warning", "dropped", "coerced", "unmatched", "guessed")
_MOST_LINES = 12


def spell_metric(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}" if 0.01 <= abs(value) < 1e6 or not value else f"{value:.3g}"


def metric_rows(parts: Mapping[str, "Held"]) -> list[list[str]]:
    """A header, then a row per metric: each part's value beside the trivial baseline's."""
    header = ["", *(cell for name, held in parts.items() for cell in (f"{name} ({held.rows:,} rows)", "baseline"))]
    return [header] + [
        [
            METRIC_NAMES[metric],
            *(spell_metric(side[metric]) for held in parts.values() for side in (held.metrics, held.baseline)),
        ]
        for metric in next(iter(parts.values())).metrics
    ]


def metric_lines(parts: Mapping[str, "Held"]) -> list[str]:
    rows = metric_rows(parts)
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  " + "   ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]


def held_out(report: "Report") -> dict[str, "Held"]:
    return {"validation": report.validation} | ({"test": report.test} if report.test else {})


def by_kind(notes: Iterable[Note]) -> dict[str, list[Note]]:
    notes = list(notes)
    return {kind: found for kind in _KINDS if (found := [note for note in notes if note.kind == kind])}


def note_lines(notes: Iterable[Note], rest: str | None = None) -> list[str]:
    """Notes under their kinds. If the `rest` can be read somewhere, a long list is cut short."""
    lines = []
    for kind, found in by_kind(notes).items():
        shown = found[:_MOST_LINES] if rest and kind != "warning" else found
        lines += [f"{'Warnings' if kind == 'warning' else kind.capitalize()}:", *(f"  {note}" for note in shown)]
        if len(shown) < len(found):
            lines.append(f"  and {len(found) - len(shown)} more, in {rest}")
    return lines


def fact_lines(report: "Report") -> list[str]:
    mode = "the whole graph" if report.mode == "whole" else "a sampled subgraph per example"
    nodes = f"{sum(report.nodes.values()):,} nodes of {len(report.nodes)} types and {report.edges:,} edges"
    baseline = "the training rows' median" if report.task == "regression" else "the training rows' class shares"
    cutoff = f" The cutoff is {report.cutoff}." if report.cutoff else ""
    threshold = f" Yes means a probability of {report.threshold:.3g} or more." if report.threshold else ""
    metric, left = METRIC_NAMES[next(iter(report.validation.metrics))], 1 - (report.trees.share if report.trees else 0)
    parts = [
        f"  {run.share * left:4.0%} a network {run.name}, at epoch {run.best_epoch} of {len(run.epochs)}: "
        f"{metric} {spell_metric(run.epochs[run.best_epoch - 1].score)} alone"
        for run in report.networks
    ]
    if trees := report.trees:
        parts.append(
            f"  {trees.share:4.0%} trees on {trees.summaries} window summaries: {metric} {spell_metric(trees.score)} alone"
        )
        if trees.refitted:
            parts.append("The trees were then refitted with the validation rows, whose scores are from before that.")
    return [
        f"{report.target}: {report.task}, on {nodes}, using {mode}.",
        f"Trained on {report.training_rows:,} rows; split {report.split}.{cutoff}",
        f"The model has {report.parameters:,} weights. The validation rows chose:",
        *parts,
        f"The baseline gives every row {baseline}.{threshold}",
    ]
