"""The arguments that several commands share, and their checks."""

from pathlib import Path
from typing import Annotated

import typer

from propsage.errors import SettingError

Data = Annotated[list[str], typer.Argument(metavar="DATA...", help="Files, folders, database URLs or logic programs.")]
MoreData = Annotated[
    list[str] | None, typer.Argument(metavar="[DATA...]", help="Rows to add to those that the model remembers.")
]
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A folder that fit wrote.")]
SchemaFile = Annotated[Path | None, typer.Option(metavar="FILE", help="A YAML schema. What it leaves out is inferred.")]
Ignore = Annotated[list[str] | None, typer.Option(metavar="TABLE.COLUMN", help="Leave a column out. Repeatable.")]
Time = Annotated[list[str] | None, typer.Option(metavar="TABLE.COLUMN", help="A table's time column. Repeatable.")]
Keep = Annotated[
    list[str] | None,
    typer.Option(metavar="TABLE.COLUMN", help="Use a column that was hidden, or taken for a leak. Repeatable."),
]
Labels = Annotated[
    str | None, typer.Option(metavar="FILE", help="Examples: a key, label, and optionally a time and split.")
]
At = Annotated[str | None, typer.Option(metavar="FILE", help="The keys to score, and any times; or a program's atoms.")]
Query = Annotated[str | None, typer.Option(metavar='"PREDICT ..."', help="A question that makes its own labels.")]
AsOf = Annotated[list[str] | None, typer.Option(metavar="TIME", help="Ask a forecast as of this time. Repeatable.")]
Top = Annotated[int | None, typer.Option(metavar="K", help="How many items a ranking has.")]
Among = Annotated[str | None, typer.Option(metavar="FILE", help="The keys of the only items that may be ranked.")]
Repeats = Annotated[bool, typer.Option(help="Whether to rank items that an entity has already chosen.")]
LabelTime = Annotated[str | None, typer.Option(metavar="COLUMN", help="When each label became known.")]
Effort = Annotated[str | None, typer.Option(metavar="low|medium|high", help="How much time to spend on the fit.")]
Pos = Annotated[list[Path] | None, typer.Option(metavar="FILE", help="A logic program's positive examples.")]
Neg = Annotated[list[Path] | None, typer.Option(metavar="FILE", help="A logic program's negative examples.")]
Budget = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="Limit a logic program's seconds, facts or gigabytes.")
]
Output = Annotated[
    str, typer.Option("--output", "-o", metavar="FILE", help="A .csv, .tsv, .parquet or .xlsx file, or URL?table=NAME.")
]
Replace = Annotated[bool, typer.Option("--replace", help="Replace the database table that -o names, if it exists.")]
Workers = Annotated[int, typer.Option(metavar="N", help="Share the work among this many Ray processes.")]
RayAddress = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Use this Ray cluster instead of this machine.")
]
RayStorage = Annotated[Path | None, typer.Option(metavar="FOLDER", help="A folder that all the cluster's nodes share.")]


def check_paths(*paths: Path | None) -> None:
    """Refuse a URL where the command itself would open a path."""
    from propsage.sources import local_path

    for path in filter(None, paths):
        local_path(path, "This argument")


def assignments(option: str, example: str, given: list[str] | None) -> dict[str, str]:
    """The values of a repeated NAME=VALUE option, by name."""
    values = {}
    for assignment in given or ():
        name, equals, value = assignment.partition("=")
        if not equals:
            raise SettingError(f"{option} takes NAME=VALUE, such as {example}, and not {assignment!r}.")
        values[name.strip()] = value.strip()
    return values
