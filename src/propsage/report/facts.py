"""What a fit did, in sentences for someone who has not read the manual."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from propsage.errors import plural
from propsage.report.summary import headline_of, note_lines, spell_metric

if TYPE_CHECKING:
    from propsage.bundle import Report
    from propsage.schema import Schema

_TASKS = {
    "binary": "yes or no",
    "multiclass": "one of several classes",
    "multilabel": "any of several classes",
    "regression": "a number",
}
_MOST_TABLES = 6
_FEW_GUESSES = 3


def fact_lines(report: "Report") -> list[str]:
    """What was predicted, from which rows, and by what."""
    return [*question_lines(report), *split_lines(report), *model_lines(report)]


def question_lines(report: "Report") -> list[str]:
    if report.task not in _TASKS:
        return []
    subject = "The answer" if report.question else f"The target, {report.target},"
    confusion = report.validation.confusion
    yes = (
        f", and {confusion.classes[1]!r} means yes"
        if confusion and report.task == "binary" and not report.question
        else ""
    )
    threshold = f" A probability of {report.threshold:.3g} or more is predicted as yes." if report.threshold else ""
    return [f"{subject} is {_TASKS[report.task]}{yes}.{threshold}"]


def split_lines(report: "Report") -> list[str]:
    """A model of format 1 knows only how many rows it was trained on."""
    lines = [] if report.parts else [f"Trained on {plural(report.training_rows, 'row')}; split {report.split}."]
    for name, verb in (("training", "Trained"), ("validation", "Validated")):
        if part := report.parts.get(name):
            yes = "" if part.positives is None else f" ({part.positives:,} yes)"
            period = f", from {' to '.join(dict.fromkeys(part.period))}" if part.period else ""
            lines.append(f"{verb} on {plural(part.rows, 'row')}{yes}{period}.")
    return lines


def model_lines(report: "Report") -> list[str]:
    """The graph, each part of the model that has a say, and any refit."""
    parts = list(_parts(report))
    used = [(share, name, score) for share, name, score in parts if share]
    lines = []
    if report.edges:
        lines.append(f"The graph joins {sum(report.nodes.values()):,} rows and ids by {plural(report.edges, 'link')}.")
    metric = headline_of(report.validation)[0]
    if len(used) == 1:
        lines.append(f"The model is {used[0][1]}.")
    else:
        lines.append("The model is a blend, in shares that the validation rows chose:")
        lines += (f"  {share:4.0%} {name} ({metric} {spell_metric(score)} alone)" for share, name, score in used)
    if unused := [name for share, name, _ in parts if not share]:
        lines.append(f"Also tried, and no help: {'; '.join(unused)}.")
    if report.refitted:
        lines.append("It was then refitted with the validation rows too. Their figures are from before that.")
    return lines


def baseline_lines(report: "Report") -> list[str]:
    answer = "mean, median and interval" if report.task == "regression" else "share of each class"
    return [f"The baseline gives every row the training rows' {answer}."] if report.task in _TASKS else []


def fit_note_lines(report: "Report", schema: "Schema", page: str) -> list[str]:
    """A fit's notes. Most guesses are plain to see, so more than a few give way to a line for each table."""
    guesses = sum(note.kind == "guessed" for note in report.notes)
    if guesses <= _FEW_GUESSES:
        return note_lines(report.notes, page)
    others = note_lines((note for note in report.notes if note.kind != "guessed"), page)
    return [*others, f"Guessed ({page} lists all {guesses:,}, with the evidence):", *_schema_lines(schema)]


def _schema_lines(schema: "Schema") -> list[str]:
    lines = []
    for name, table in list(schema.tables.items())[:_MOST_TABLES]:
        links = ", ".join(link.name for link in table.links)
        parts = {"key": ", ".join(table.key), "time": table.time, "links": links}
        lines.append(
            f"  {name}: {'; '.join(f'{what} {text}' for what, text in parts.items() if text) or 'no key, time or link'}"
        )
    if len(schema.tables) > _MOST_TABLES:
        lines.append(f"  and {plural(len(schema.tables) - _MOST_TABLES, 'more table')}")
    return lines


def _parts(report: "Report") -> Iterator[tuple[float, str, float | None]]:
    """Each part's share, its name, and its headline metric alone."""
    trees = report.trees
    if trees and report.validation.ranking:
        yield 1, f"boosted trees on {trees.summaries} features of an example and each of its candidates", trees.score
    elif trees:
        yield (
            trees.share,
            f"boosted trees on {plural(trees.summaries, 'summary', 'summaries')} of the graph",
            trees.score,
        )
    for run in report.networks:
        name = f"a graph network {run.name}" if len(report.networks) > 1 else "a graph network"
        yield run.share * (1 - (trees.share if trees else 0)), name, run.epochs[run.best_epoch - 1].score
