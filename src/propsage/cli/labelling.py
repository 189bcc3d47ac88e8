"""The `labels` command."""

from propsage.cli.options import AsOf, Data, Effort, Ignore, Keep, LabelTime, Output, Query, Replace, SchemaFile, Time
from propsage.cli.terminal import say
from propsage.errors import Note, plural


def labels(
    data: Data,
    query: Query,
    output: Output,
    as_of: AsOf = None,
    schema: SchemaFile = None,
    ignore: Ignore = None,
    keep: Keep = None,
    time: Time = None,
    label_time: LabelTime = None,
    effort: Effort = None,
    replace: Replace = False,
) -> None:
    """Write the examples that a query makes, as a labels file."""
    from propsage import sources
    from propsage.api.labelling import pose
    from propsage.report.summary import note_lines

    destination = sources.check_output(output, replace=replace, inputs=[data, schema])
    notes: list[Note] = []
    names = {"ignore": ignore or (), "keep": keep or (), "time": time or (), "label_time": label_time}
    posed = pose(data, query or "", notes, as_of=as_of or None, schema=schema, effort=effort, **names)
    count = sources.write_table([posed.labels_file()], destination, notes)
    notes = [note for note in dict.fromkeys(notes) if note.kind != "guessed"]
    say(
        [*note_lines(notes), *posed.statement.lines(), f"Wrote {plural(count, 'example')} to {sources.redact(output)}."]
    )
