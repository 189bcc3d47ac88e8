"""What `propsage inspect` prints. Names and values are the user's text, so none of it is read as markup."""

from collections.abc import Iterable
from io import TextIOWrapper

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from propsage.errors import Note, plural
from propsage.report.text import printable
from propsage.schema import Discovery, Link, LinkFacts, Schema, TableFacts, TableSchema

_MAX_FEATURES = 40  # a table's other columns are counted, and the schema file lists them


def plain(text: str, style: str = "", limit: int | None = None) -> Text:
    return Text(printable(text, limit), style)


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _link_role(link: Link, table: TableSchema) -> str:
    if link.name == table.history:
        return "version of"
    return "list of" if link.many else "link to"


def _role(column: str, table: TableSchema) -> str:
    held = {
        "key": column in table.key,
        "time": column in (table.time, *table.time_parts),
        "arrival": column == table.arrival,
    }
    roles = [role for role, holds in held.items() if holds]
    for link in table.links:
        if column in link.columns:
            roles.append(f"{_link_role(link, table)} {link.table}")
    fmt = f" ({table.formats[column]})" if column in table.formats else ""
    return (", ".join(roles) or table.columns[column]) + fmt


def grid(*headings: str) -> Table:
    listing = Table(box=None, header_style="dim", pad_edge=False)
    for heading in headings:
        listing.add_column(
            heading, justify="right" if heading in ("empty", "matched", "facts") else "left", overflow="fold"
        )
    return listing


def _show_table(name: str, table: TableSchema, facts: TableFacts, console: Console) -> None:
    console.print(Text.assemble("\n", plain(name, "bold"), f"  {plural(facts.rows, 'row')}"))
    listing = grid("column", "is", "empty", "example", "why")
    unlisted = set(list(table.columns)[_MAX_FEATURES:])
    linked = {column for link in table.links for column in link.columns}
    for column, about in facts.columns.items():
        if column not in unlisted:
            style = {None: "cyan", "ignore": "dim"}.get(table.columns.get(column), "")
            why = "see Links" if column in linked and column not in table.key else about.reason
            empty = _percent(about.empty) if about.empty else ""
            example = plain(about.example or "", limit=20)
            listing.add_row(plain(column), plain(_role(column, table), style), empty, example, plain(why, "dim"))
    console.print(Padding(listing, (0, 0, 0, 2), expand=False))
    if unlisted:
        console.print(Text(f"  and {plural(len(unlisted), 'more column')}, which the schema file lists", "dim"))


def _show_links(links: list[tuple[str, LinkFacts]], schema: Schema, console: Console) -> None:
    console.print(Text("\nLinks", "bold"))
    listing = grid("from", "to", "matched", "why")
    for name, link_facts in links:
        made = "" if link_facts.link.table in schema.tables else " (no table)"
        matched = "" if link_facts.matched is None else _percent(link_facts.matched)
        listing.add_row(
            plain(f"{name}.{link_facts.link.name}"),
            plain(link_facts.link.table + made),
            matched,
            plain(link_facts.reason, "dim"),
        )
    console.print(Padding(listing, (0, 0, 0, 2), expand=False))


def show_notes(heading: str, notes: Iterable[Note], style: str, console: Console) -> None:
    if lines := [Text.assemble(plain(note.place, style), ": ", plain(note.text)) for note in notes]:
        console.print(Text(f"\n{heading}", "bold"))
        for line in lines:
            console.print(Padding(line, (0, 0, 0, 2), expand=False))


def tolerate_any_letter(console: Console) -> None:
    if isinstance(console.file, TextIOWrapper):  # a pipe on Windows has a code page that lacks most letters
        console.file.reconfigure(errors="replace")


def show(discovery: Discovery, console: Console) -> None:
    """Print each table's columns, then links, hubs, what is hidden, undated tables and warnings."""
    tolerate_any_letter(console)
    schema, facts = discovery.schema, discovery.facts
    links = [(name, link_facts) for name, table in facts.items() for link_facts in table.links]
    rows = sum(table.rows for table in facts.values())
    console.print(Text(f"{plural(len(facts), 'table')}, {plural(rows, 'row')}, {plural(len(links), 'link')}", "bold"))
    if any(table.sampled for table in facts.values()):
        console.print(Text("For large tables, percentages come from a sample.", "dim"))
    for name, table in schema.tables.items():
        _show_table(name, table, facts[name], console)
    if links:
        _show_links(links, schema, console)
    hubs = (
        Note(
            "warning",
            f"{name}.{link_facts.link.name}",
            f"{link_facts.busiest!r} is in {_percent(link_facts.busiest_share)} of the rows",
        )
        for name, link_facts in links
        if link_facts.is_hub
    )
    notes = dict.fromkeys([*discovery.reading, *discovery.notes])
    show_notes("Hubs", hubs, "cyan", console)
    show_notes("While reading", (note for note in discovery.reading if note.kind != "warning"), "cyan", console)
    hidden = (
        Note("dropped", entry.place, f"{entry.what}, as {entry.evidence}. {entry.remedy}") for entry in discovery.hidden
    )
    show_notes("Hidden until known", hidden, "cyan", console)
    show_notes("Undated tables", discovery.leaks, "cyan", console)
    show_notes("Warnings", (note for note in notes if note.kind == "warning"), "yellow", console)
