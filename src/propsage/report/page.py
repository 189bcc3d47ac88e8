"""report.html, one file that needs no network, and the summary that a notebook shows."""

from functools import cache
from typing import Any

from propsage.bundle import Report
from propsage.report import charts, facts, summary, tables
from propsage.report.audit import audit_lines
from propsage.schema import Schema

_MOST_BARS = 15


@cache
def template(name: str) -> Any:
    from jinja2 import Environment, PackageLoader  # scoring does not wait for it

    return Environment(loader=PackageLoader("propsage.report"), autoescape=True, trim_blocks=True).get_template(name)


def render_page(report: Report, schema: Schema, name: str = "page.html") -> str:
    notes = summary.by_kind(report.notes)
    held_out = summary.held_out(report)
    judged, evaluation = list(held_out.items())[-1]
    return template(name).render(
        report=report,
        schema=schema,
        audit=audit_lines(report),
        warnings=notes.pop("warning", []),
        notes=notes,
        verdict=summary.verdict_lines(report),
        question=facts.question_lines(report),
        metrics=[summary.metric_rows({part: one}) for part, one in held_out.items()],
        remarks=[*summary.metric_remarks(held_out), *facts.baseline_lines(report)],
        parts=tables.part_rows(report),
        split=[] if report.parts else facts.split_lines(report),
        model=facts.model_lines(report),
        judged=judged,
        confusion=tables.confusion_rows(evaluation.confusion),
        thresholds=tables.threshold_rows(evaluation, report.threshold),
        slices=summary.slice_rows(evaluation),
        charts=list(charts.charts_of(report)),
        edges=charts,
        importance=_importance(report),
        provenance=tables.provenance_rows(report),
    )


def _importance(report: Report) -> dict[str, dict[str, float]]:
    """The largest, under their headings. A model of format 1 has none that were measured as reasons are."""
    study = report.study
    if study is None or not study.reasons:
        return {}
    groups = {"reason": study.reasons, "table": study.tables if len(study.tables) > 1 else {}}
    return {heading: dict(list(sizes.items())[:_MOST_BARS]) for heading, sizes in groups.items() if sizes}
