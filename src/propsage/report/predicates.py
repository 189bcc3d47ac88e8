"""What `propsage inspect` prints about a logic program, or about rules over tables."""

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from propsage.report import inspection
from propsage.report.inspection import grid, plain, show_notes
from propsage.schema.findings import LogicDiscovery


def show(found: LogicDiscovery, console: Console) -> None:
    inspection.tolerate_any_letter(console)
    if found.offered:
        inspection.show(found, console)
        console.print(Text("\nRules may call", "bold"))
        console.print(Padding(plain(", ".join(found.offered)), (0, 0, 1, 2), expand=False))
    console.print(Text("Predicates", "bold"))
    table = grid("predicate", "types", "facts", "from", "where")
    for one in found.predicates:
        if one.status in ("target", "stated", "derived"):
            origin = {"target": "examples", "stated": "facts", "derived": "rules"}[one.status]
            table.add_row(
                plain(one.name), plain(", ".join(one.types)), f"{one.count:,}", origin, plain(one.place, "dim")
            )
    console.print(Padding(table, (0, 0, 0, 2), expand=False))
    show_notes("Cannot be grounded, which stops fit", found.failures, "red", console)
    show_notes("Left out", (note for note in found.remarks if note.kind == "dropped"), "cyan", console)
    show_notes("While grounding", (note for note in found.remarks if note.kind != "dropped"), "yellow", console)
