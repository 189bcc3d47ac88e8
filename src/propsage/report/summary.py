"""A fit's results and notes, as text."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

from propsage.errors import Note, plural, worst_first
from propsage.report import rankings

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
    "map": "MAP",
    "mrr": "MRR",
    "ndcg": "NDCG",
    "mae": "mean absolute error",
    "rmse": "root mean squared error",
    "r2": "R squared",
    "total_ratio": "total over the true total",
    "coverage": "share from low to high",
}
_MOST_LINES = {"dropped": 8, "coerced": 5, "unmatched": 3}  # of each kind, where the rest can be read elsewhere


def spell_metric(value: float | None, metric: str = "") -> str:
    """A small value keeps three digits, since an error is in the label's unit. But a tiny R squared is just zero.

    >>> spell_metric(2.51e-05, "mae"), spell_metric(-2.51e-05, "r2"), spell_metric(0.0042, "r2")
    ('2.51e-05', '0.000', '0.004')
    """
    if value is None:
        return "-"
    if metric == "r2" and abs(value) < 1:
        return f"{value:z.3f}"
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
        header += f"{name} ({plural(part.rows, 'row')}{yes})", interval, "baseline"
        header += ["the same again"] if part.ranking and part.ranking.again else []
    rows = [header]
    for metric in dict.fromkeys(metric for part in parts.values() for metric in part.metrics):
        rows.append([METRIC_NAMES[metric]])
        spell = partial(spell_metric, metric=metric)
        for part in parts.values():
            interval = " to ".join(map(spell, part.intervals.get(metric, [None])))
            rows[-1] += spell(part.metrics.get(metric)), interval, spell(part.baseline.get(metric))
            rows[-1] += [spell(part.ranking.again[metric])] if part.ranking and part.ranking.again else []
    return rows


def slice_rows(evaluation: "Evaluation") -> list[list[str]]:
    if evaluation.ranking and evaluation.slices:
        parts = evaluation.ranking.parts
        rows = [[one.name, f"{one.rows:,}", *map(spell_metric, parts[one.name].values())] for one in evaluation.slices]
        return [["", "rows", *(METRIC_NAMES[name] for name in evaluation.metrics)], *rows]
    rows = [[part.name, f"{part.rows:,}", spell_metric(part.score)] for part in evaluation.slices]
    return [["", "rows", headline_of(evaluation)[0]], *rows] if rows else []


def metric_lines(parts: Mapping[str, "Evaluation"]) -> list[str]:
    """A table for each part, one below the other, and how to read them."""
    tables = [line for name, part in parts.items() for line in aligned(metric_rows({name: part}))]
    return [*tables, *metric_remarks(parts)]


def metric_remarks(parts: Mapping[str, "Evaluation"]) -> list[str]:
    ranked = [line for part in parts.values() if part.ranking for line in rankings.figure_lines(part.ranking)]
    return ranked + [
        f"The {'' if name == 'model' else f'{name} '}rows have {part.dates:,} dates. AUROC and average "
        "precision compare rows only within a date."
        for name, part in parts.items()
        if part.dates
    ]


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
    """Notes under their kinds. If the `rest` can be read somewhere, a long list is cut short, but not of warnings."""
    lines = []
    for kind, group in by_kind(notes).items():
        shown = group[: _MOST_LINES.get(kind)] if rest else group
        lines += [f"{'Warnings' if kind == 'warning' else kind.capitalize()}:", *(f"  {note}" for note in shown)]
        if len(shown) < len(group):
            lines.append(f"  and {len(group) - len(shown)} more, in {rest}")
    return lines


def aligned(rows: list[list[str]]) -> list[str]:
    """A table as lines, with names to the left and figures to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  " + "   ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]
