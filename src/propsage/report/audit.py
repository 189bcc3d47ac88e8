"""A fit's audit, as sentences."""

from typing import TYPE_CHECKING

from propsage.errors import argument, plural
from propsage.report.summary import headline_of, spell_metric

if TYPE_CHECKING:
    from propsage.bundle import Doubt, Report

_MOST_NAMED = 6


def audit_lines(report: "Report") -> list[str]:
    """What could keep the validation figure from holding, worst first, and then what was hidden so that it would."""
    audit = report.audit
    if audit is None:
        return []
    metric, score = headline_of(report.validation)
    lines = []
    if audit.near_perfect:
        lines.append(
            f"The {metric} of {spell_metric(score)} is nearly perfect, and rests on {_listed(audit.near_perfect)}. "
            "Check that none of that is filled in or changed after the event."
        )
    if audit.doubt:
        lines.append(_doubt(audit.doubt, metric))
    if report.validation.is_too_small:
        lines.append(
            f"Yes is the label of {report.validation.positives:,} of the {report.validation.rows:,} validation rows, "
            f"which leaves too few to judge by. {argument('folds', 5)} measures on more rows."
        )
    lines.append(_split(report))
    for link, metrics in audit.new_entities.items():
        value = next(iter(metrics.values()), None)
        how = ", as estimated by quick trees with entities held out" if link in audit.estimated else ""
        how = ", as estimated with their history hidden" if how and report.validation.ranking else how
        if value is not None:
            rows = audit.new_entity_rows[link]
            lines.append(
                f"For any {link} that training never met, the {metric} is {spell_metric(value)} "
                f"({plural(rows, 'row')}{how})."
            )
    return lines + [f"Hidden: {hidden}" for hidden in audit.hidden]


def _doubt(doubt: "Doubt", metric: str) -> str:
    start = f"Nothing says when the values of {_listed(doubt.inputs)} became known."
    figures = f"{metric} {spell_metric(doubt.score_without)} without them, and {spell_metric(doubt.score_with)} with"
    if not doubt.carriers:
        return f"{start} They make no clear difference: quick trees get {figures}."
    return (
        f"{start} Quick trees get {figures}. The difference comes from {_listed(doubt.carriers)}. If that changes "
        f"after the event, expect the lower figure, and leave it out with {argument('ignore')}."
    )


def _split(report: "Report") -> str:
    assert report.audit is not None
    if report.audit.split == "given":
        return "The labels file chose the validation rows."
    if report.audit.split == "random":
        reason = "all have the same time" if report.cutoff else "have no time"
        return (
            f"The validation rows were drawn at random, as the examples {reason}, so nothing guards against the future."
        )
    gap = report.audit.gap_rows
    between = f" Training leaves out the {plural(gap, 'row')} just before them, whose labels came too late."
    return f"The validation rows are the newest.{between if gap else ''}"


def _listed(names: tuple[str, ...]) -> str:
    shown = [*names[:_MOST_NAMED], *([f"{len(names) - _MOST_NAMED} more"] if len(names) > _MOST_NAMED else [])]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
