"""report.html, one file that needs no network, and the summary that a notebook shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from propsage.bundle import Report
from propsage.report import summary
from propsage.report.audit import audit_lines
from propsage.schema import Schema

Points = Sequence[tuple[float, float]]


@cache
def template(name: str) -> Any:
    from jinja2 import Environment, PackageLoader  # scoring does not wait for it

    return Environment(loader=PackageLoader("propsage.report"), autoescape=True, trim_blocks=True).get_template(name)


@dataclass(frozen=True)
class _Chart:
    title: str
    across: str
    up: str
    right: float
    top: float
    lines: dict[str, str]  # a name, and SVG points; the first is the one that matters


def _chart(title: str, across: str, up: str, lines: dict[str, Points]) -> _Chart:
    right, top = (max(point[axis] for line in lines.values() for point in line) or 1 for axis in (0, 1))
    drawn = {
        name: " ".join(f"{44 + 240 * x / right:.1f},{190 - 170 * y / top:.1f}" for x, y in line)
        for name, line in lines.items()
    }
    return _Chart(title, across, up, right, top, drawn)


def _charts(report: Report) -> list[_Chart]:
    run = max(report.networks, key=lambda run: run.share)
    losses: dict[str, Points] = {
        "validation": [(epoch.number, epoch.validation_loss) for epoch in run.epochs],
        "training": [(epoch.number, epoch.loss) for epoch in run.epochs],
    }
    charts = [_chart(f"Learning, {run.name}", "epoch", "loss", losses)]
    if report.study and (curve := report.study.precision_recall):
        rate = report.validation.baseline["average_precision"] or 0
        charts.append(
            _chart("Precision and recall", "recall", "precision", {"model": curve, "chance": [(0, rate), (1, rate)]})
        )
    if report.study and (bins := report.study.calibration):
        top = max(map(max, bins))
        charts.append(
            _chart("Calibration", "probability", "share of yes", {"model": bins, "ideal": [(0, 0), (top, top)]})
        )
    return charts


def render_page(report: Report, schema: Schema, name: str = "page.html") -> str:
    return template(name).render(
        report=report,
        schema=schema,
        audit=audit_lines(report),
        verdict=summary.verdict_lines(report),
        facts=summary.fact_lines(report),
        metrics=summary.metric_rows(summary.held_out(report)),
        slices=summary.slice_rows(report.test or report.validation),
        notes=summary.by_kind(report.notes),
        charts=_charts(report),
    )
