"""The report's tables, each as a header and rows of text."""

from propsage.bundle import Confusion, Evaluation, Report

Table = list[list[str]]


def provenance_rows(report: Report) -> Table:
    """Pairs of a name and a value, with no header. A model of format 1 has none."""
    made = report.provenance
    if made is None:
        return []
    rows = ", ".join(f"{name} {count:,}" for name, count in made.rows.items())
    return [
        ["Fitted", made.date],
        ["Version", f"propsage {made.version}"],
        ["Seed", str(made.seed)],
        ["Command", made.command],
        ["Data fingerprint", made.fingerprint],
        ["Rows read", rows],
    ]


def part_rows(report: Report) -> Table:
    """The training, validation and test rows: how many there are, how many are yes, and when they are from."""
    parts = report.parts
    has_yes = any(part.positives is not None for part in parts.values())
    has_times = any(part.period for part in parts.values())
    rows = [["", "rows", *(["yes", "share of yes"] if has_yes else []), *(["from", "to"] if has_times else [])]]
    for name, part in parts.items():
        yes = [] if part.positives is None else [f"{part.positives:,}", _percent(part.positives, part.rows)]
        rows.append([name, f"{part.rows:,}", *yes, *(part.period or ["-", "-"] if has_times else [])])
    return rows if parts else []


def confusion_rows(confusion: Confusion | None) -> Table:
    if confusion is None:
        return []
    rows = [["", *(f"predicted {name}" for name in confusion.classes), "all", "right"]]
    for place, (name, counts) in enumerate(zip(confusion.classes, confusion.counts, strict=True)):
        figures = [f"{count:,}" for count in (*counts, sum(counts))]
        rows.append([f"truly {name}", *figures, _percent(counts[place], sum(counts))])
    return rows


def threshold_rows(evaluation: Evaluation, chosen: float | None) -> Table:
    """What each threshold flags. Lift is the precision over the share of yes."""
    positives = evaluation.positives
    if not positives or not evaluation.thresholds:
        return []
    rows = [["threshold", "flagged", "of all rows", "yes found", "false alarms", "precision", "recall", "lift"]]
    for cut in evaluation.thresholds:
        lift = f"{cut.caught / cut.flagged * evaluation.rows / positives:.1f}" if cut.flagged else "-"
        rows.append(
            [
                f"{cut.threshold:.4g}{' (in use)' if cut.threshold == chosen else ''}",
                f"{cut.flagged:,}",
                _percent(cut.flagged, evaluation.rows),
                f"{cut.caught:,}",
                f"{cut.flagged - cut.caught:,}",
                _percent(cut.caught, cut.flagged),
                _percent(cut.caught, positives),
                lift,
            ]
        )
    return rows


def _percent(count: int, total: int) -> str:
    return f"{count / total:.1%}" if total else "-"
