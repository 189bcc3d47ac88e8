"""What `propsage inspect` prints. Names and values are the user's text, so none of it is read as markup."""

from collections.abc import Iterable
from io import TextIOWrapper

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from propsage.errors import Note
from propsage.schema import Discovery, LinkFacts, Schema, TableFacts, TableSchema

_MAX_FEATURES = 40  # a table's other columns are counted, and the schema file lists them


def _text(text: str, style: str = "", limit: int | None = None) -> Text:
    """Control characters could move the cursor or retitle the window, so they are shown as spaces."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return Text(printable if limit is None or len(printable) <= limit else printable[: limit - 1] + "…", style)


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _role(column: str, table: TableSchema) -> str:
    roles = ["key"] * (column in table.key) + ["time"] * (column == table.time)
    roles += [f"link to {link.table}" for link in table.links if column in link.columns]
    fmt = f" ({table.formats[column]})" if column in table.formats else ""
    return (", ".join(roles) or table.columns[column]) + fmt


def _grid(*headings: str) -> Table:
    grid = Table(box=None, header_style="dim", pad_edge=False)
    for heading in headings:
        grid.add_column(heading, justify="right" if heading in ("empty", "matched") else "left", overflow="fold")
    return grid


def _show_table(name: str, table: TableSchema, facts: TableFacts, console: Console) -> None:
    console.print(Text.assemble("\n", _text(name, "bold"), f"  {_count(facts.rows, 'row')}"))
    grid = _grid("column", "is", "empty", "example", "why")
    hidden = set(list(table.columns)[_MAX_FEATURES:])
    linked = {column for link in table.links for column in link.columns}
    for column, found in facts.columns.items():
        if column not in hidden:
            style = {None: "cyan", "ignore": "dim"}.get(table.columns.get(column), "")
            why = "see Links" if column in linked and column not in table.key else found.reason
            empty = _percent(found.empty) if found.empty else ""
            example = _text(found.example or "", limit=20)
            grid.add_row(_text(column), _text(_role(column, table), style), empty, example, _text(why, "dim"))
    console.print(Padding(grid, (0, 0, 0, 2), expand=False))
    if hidden:
        console.print(Text(f"  and {_count(len(hidden), 'more column')}, which the schema file lists", "dim"))


def _show_links(links: list[tuple[str, LinkFacts]], schema: Schema, console: Console) -> None:
    console.print(Text("\nLinks", "bold"))
    grid = _grid("from", "to", "matched", "why")
    for name, found in links:
        made = "" if found.link.table in schema.tables else " (no table)"
        matched = "" if found.matched is None else _percent(found.matched)
        grid.add_row(
            _text(f"{name}.{found.link.name}"), _text(found.link.table + made), matched, _text(found.reason, "dim")
        )
    console.print(Padding(grid, (0, 0, 0, 2), expand=False))


def _show_notes(heading: str, notes: Iterable[Note], style: str, console: Console) -> None:
    if lines := [Text.assemble(_text(note.place, style), ": ", _text(note.text)) for note in notes]:
        console.print(Text(f"\n{heading}", "bold"))
        for line in lines:
            console.print(Padding(line, (0, 0, 0, 2), expand=False))


def show(discovery: Discovery, console: Console) -> None:
    """Print each table's columns, then links, hubs, likely leaks and warnings."""
    if isinstance(console.file, TextIOWrapper):  # a pipe on Windows has a code page that lacks most letters
        console.file.reconfigure(errors="replace")
    schema, facts = discovery.schema, discovery.facts
    links = [(name, found) for name, table in facts.items() for found in table.links]
    rows = sum(table.rows for table in facts.values())
    console.print(Text(f"{_count(len(facts), 'table')}, {_count(rows, 'row')}, {_count(len(links), 'link')}", "bold"))
    if any(table.sampled for table in facts.values()):
        console.print(Text("For large tables, percentages come from a sample.", "dim"))
    for name, table in schema.tables.items():
        _show_table(name, table, facts[name], console)
    if links:
        _show_links(links, schema, console)
    hubs = (
        Note(
            "warning",
            f"{name}.{found.link.name}",
            f"{found.busiest!r} is in {_percent(found.busiest_share)} of the rows",
        )
        for name, found in links
        if found.is_hub
    )
    notes = dict.fromkeys([*discovery.reading, *discovery.notes])
    _show_notes("Hubs", hubs, "cyan", console)
    _show_notes("While reading", (note for note in discovery.reading if note.kind != "warning"), "cyan", console)
    _show_notes("Likely leaks", discovery.leaks, "yellow", console)
    _show_notes("Warnings", (note for note in notes if note.kind == "warning"), "yellow", console)
