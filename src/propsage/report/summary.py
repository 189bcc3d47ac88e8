"""A fit's results and notes, as text."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from propsage.errors import Note

if TYPE_CHECKING:
    from propsage.bundle import Evaluation, Report

METRIC_NAMES = {
    "auroc": "AUROC",
    "average_precision": "average precision",
    "accuracy": "accuracy",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "amount_recall": "recall by amount",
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


def metric_rows(parts: Mapping[str, "Evaluation"]) -> list[list[str]]:
    """A header, then a row per metric: each part's value and interval beside the trivial baseline's value."""
    rows = [
        [
            "",
            *(
                cell
                for name, held in parts.items()
                for cell in (f"{name} ({held.rows:,} rows)", "95% interval", "baseline")
            ),
        ]
    ]
    for metric in next(iter(parts.values())).metrics:
        rows.append([METRIC_NAMES[metric]])
        for held in parts.values():
            interval = " to ".join(map(spell_metric, held.intervals.get(metric, [None])))
            rows[-1] += spell_metric(held.metrics[metric]), interval, spell_metric(held.baseline[metric])
    return rows


def slice_rows(held: "Evaluation") -> list[list[str]]:
    rows = [[part.name, f"{part.rows:,}", spell_metric(part.score)] for part in held.slices]
    return [["", "rows", _headline(held)[0]], *rows] if rows else []


def _aligned(rows: list[list[str]]) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  " + "   ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]


def metric_lines(parts: Mapping[str, "Evaluation"]) -> list[str]:
    return _aligned(metric_rows(parts))


def slice_lines(held: "Evaluation") -> list[str]:
    return ["", *_aligned(slice_rows(held))] if held.slices else []


def _headline(held: "Evaluation") -> tuple[str, float | None]:
    name, value = next(iter(held.metrics.items()))
    return METRIC_NAMES[name], value


def verdict_lines(report: "Report") -> list[str]:
    """How the model compares with a plain table, and how it did over folds."""
    (metric, score), lines = _headline(report.validation), []
    if report.study and (plain := report.study.own_columns) is not None and score is not None:
        low, high = next(iter(report.validation.intervals.values()), (score, score))
        better = (score < plain) == (report.task == "regression")
        verdict = "makes no clear difference" if low <= plain <= high else "helps" if better else "does not help"
        lines.append(
            f"The graph {verdict}: {metric} {spell_metric(score)}, "
            f"against {spell_metric(plain)} for trees on the target's own columns."
        )
    if scores := [value for held in report.folds if (value := _headline(held)[1]) is not None]:
        method = "Backtest" if report.cutoff else "Cross-validation"
        lines.append(
            f"{method}: a mean {metric} of {spell_metric(sum(scores) / len(scores))}, "
            f"from {', '.join(map(spell_metric, scores))}."
        )
    return lines


def held_out(report: "Report") -> dict[str, "Evaluation"]:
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
    metric, left = _headline(report.validation)[0], 1 - (report.trees.share if report.trees else 0)
    parts = [
        f"  {run.share * left:4.0%} a network {run.name}, at epoch {run.best_epoch} of {len(run.epochs)}: "
        f"{metric} {spell_metric(run.epochs[run.best_epoch - 1].score)} alone"
        for run in report.networks
    ]
    if trees := report.trees:
        parts.append(
            f"  {trees.share:4.0%} trees on {trees.summaries} window summaries: "
            f"{metric} {spell_metric(trees.score)} alone"
        )
    if report.refitted:
        parts.append("It was then refitted with the validation rows, whose scores are from before that.")
    return [
        f"{report.target}: {report.task}, on {nodes}, using {mode}.",
        f"Trained on {report.training_rows:,} rows; split {report.split}.{cutoff}",
        f"The model has {report.parameters:,} weights. The validation rows chose:",
        *parts,
        f"The baseline gives every row {baseline}.{threshold}",
    ]
