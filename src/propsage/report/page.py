"""report.html: one file that needs no network."""

from jinja2 import Environment, PackageLoader

from propsage.bundle import Report
from propsage.report.summary import by_kind, fact_lines, held_out, metric_rows


def render_page(report: Report) -> str:
    template = Environment(loader=PackageLoader("propsage.report", "."), autoescape=True).get_template("page.html")
    run = max(report.networks, key=lambda run: run.share)
    losses = [(epoch.loss, epoch.validation_loss) for epoch in run.epochs]
    top, last = max(map(max, losses)) or 1, max(len(losses) - 1, 1)
    curves = [
        " ".join(f"{40 + 580 * place / last:.1f},{190 - 180 * loss / top:.1f}" for place, loss in enumerate(side))
        for side in zip(*losses, strict=True)
    ]
    metrics, notes = metric_rows(held_out(report)), by_kind(report.notes)
    return template.render(
        report=report, run=run, facts=fact_lines(report), metrics=metrics, notes=notes, curves=curves, top=top
    )
