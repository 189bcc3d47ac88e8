"""A fit's results and notes, as text."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import TYPE_CHECKING

from propsage.errors import Note, worst_first

if TYPE_CHECKING:
    from propsage.bundle import Evaluation, Report

METRIC_NAMES = {
    "auroc": "AUROC",
    "average_precision": "average precision",
    "pooled_auroc": "AUROC across dates",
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
    "total_ratio": "total over the true total",
    "coverage": "share from low to high",
}
_MOST_LINES = 12


def spell_metric(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if 0.01 <= abs(value) < 1e6 or not value else f"{value:.3g}"


def headline_of(evaluation: "Evaluation") -> tuple[str, float | None]:
    """The headline metric's name for people, and its value."""
    name, value = next(iter(evaluation.metrics.items()))
    return METRIC_NAMES[name] + (" within dates" if evaluation.dates else ""), value


def held_out(report: "Report") -> dict[str, "Evaluation"]:
    return {"validation": report.validation} | ({"test": report.test} if report.test else {})


def metric_rows(parts: Mapping[str, "Evaluation"]) -> list[list[str]]:
    """A header, then a row per metric: each part's value and interval beside the trivial baseline's value."""
    header = [""]
    for name, part in parts.items():
        yes = "" if part.positives is None else f", {part.positives:,} yes"
        interval = f"95% interval, by {part.resampled}" if part.resampled else "95% interval"
        header += f"{name} ({part.rows:,} rows{yes})", interval, "baseline"
    rows = [header]
    for metric in dict.fromkeys(metric for part in parts.values() for metric in part.metrics):
        rows.append([METRIC_NAMES[metric]])
        for part in parts.values():
            interval = " to ".join(map(spell_metric, part.intervals.get(metric, [None])))
            rows[-1] += spell_metric(part.metrics.get(metric)), interval, spell_metric(part.baseline.get(metric))
    return rows


def slice_rows(evaluation: "Evaluation") -> list[list[str]]:
    rows = [[part.name, f"{part.rows:,}", spell_metric(part.score)] for part in evaluation.slices]
    return [["", "rows", headline_of(evaluation)[0]], *rows] if rows else []


def metric_lines(parts: Mapping[str, "Evaluation"]) -> list[str]:
    within = [
        f"The {name} rows have {part.dates:,} dates. AUROC and average precision compare rows only within a date."
        for name, part in parts.items()
        if part.dates
    ]
    return [*aligned(metric_rows(parts)), *within]


def slice_lines(evaluation: "Evaluation") -> list[str]:
    return ["", *aligned(slice_rows(evaluation))] if evaluation.slices else []


def verdict_lines(report: "Report") -> list[str]:
    """How the model compares with a plain table, and how it did over folds."""
    metric, score = headline_of(report.validation)
    plain = report.study.own_columns if report.study else None
    lines = []
    if plain is not None and score is not None and not report.validation.is_too_small:
        low, high = next(iter(report.validation.intervals.values()), (score, score))
        is_better = (score < plain) == (report.task == "regression")
        verdict = "makes no clear difference" if low <= plain <= high else "helps" if is_better else "does not help"
        opening = f"The graph {verdict}" if report.edges else "No link joins the rows, so there is no graph to help"
        lines.append(
            f"{opening}: {metric} {spell_metric(score)}, against {spell_metric(plain)} for trees on the target's own "
            "columns."
        )
    if scores := [value for fold in report.folds if (value := headline_of(fold)[1]) is not None]:
        method = "Backtest" if report.cutoff else "Cross-validation"
        lines.append(
            f"{method}: a mean {metric} of {spell_metric(sum(scores) / len(scores))}, "
            f"from {', '.join(map(spell_metric, scores))}."
        )
    return lines


def by_kind(notes: Iterable[Note]) -> dict[str, list[Note]]:
    """Notes under their kinds, the worst first."""
    return {kind: list(group) for kind, group in groupby(worst_first(notes), lambda note: note.kind)}


def note_lines(notes: Iterable[Note], rest: str | None = None) -> list[str]:
    """Notes under their kinds. If the `rest` can be read somewhere, a long list is cut short."""
    lines = []
    for kind, group in by_kind(notes).items():
        shown = group[:_MOST_LINES] if rest and kind != "warning" else group
        lines += [f"{'Warnings' if kind == 'warning' else kind.capitalize()}:", *(f"  {note}" for note in shown)]
        if len(shown) < len(group):
            lines.append(f"  and {len(group) - len(shown)} more, in {rest}")
    return lines


def fact_lines(report: "Report") -> list[str]:
    """What was fitted, on what, and each part's share of the answer."""
    mode = "the whole graph" if report.mode == "whole" else "a sampled subgraph per example"
    nodes = f"{sum(report.nodes.values()):,} nodes of {len(report.nodes)} types and {report.edges:,} edges"
    baseline = "mean, median and interval" if report.task == "regression" else "class shares"
    cutoff = f" The newest row that it was fitted on is from {report.cutoff}." if report.cutoff else ""
    threshold = f" Yes means a probability of {report.threshold:.3g} or more." if report.threshold else ""
    metric = headline_of(report.validation)[0]
    networks_share = 1 - (report.trees.share if report.trees else 0)
    parts = [
        f"  {run.share * networks_share:4.0%} a network {run.name}, at epoch {run.best_epoch} of {len(run.epochs)}: "
        f"{metric} {spell_metric(run.epochs[run.best_epoch - 1].score)} alone"
        for run in report.networks
    ]
    if trees := report.trees:
        parts.append(
            f"  {trees.share:4.0%} trees on {trees.summaries} summaries: {metric} {spell_metric(trees.score)} alone"
        )
    if report.refitted:
        parts.append("It was then refitted with the validation rows, whose scores are from before that.")
    return [
        f"{report.target}: {report.task}, on {nodes}, using {mode}.",
        f"Trained on {report.training_rows:,} rows; split {report.split}.{cutoff}",
        f"The model has {report.parameters:,} weights. The validation rows chose:",
        *parts,
        f"The baseline gives every row the training rows' {baseline}.{threshold}",
    ]


def aligned(rows: list[list[str]]) -> list[str]:
    """A table as lines, with names to the left and figures to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  " + "   ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]
