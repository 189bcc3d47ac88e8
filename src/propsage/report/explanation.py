"""An explanation as text, and as a picture of the subgraph."""

from pathlib import Path

from propsage.errors import SettingError
from propsage.evaluation import Explanation
from propsage.report.page import template
from propsage.schema.saving import replacing

_SHOWN = 10


def _heading(found: Explanation) -> str:
    return f"{found.key}: {found.output} {found.score:.4g}"


def explanation_lines(found: Explanation) -> list[str]:
    moved = [factor for factor in found.factors[:_SHOWN] if factor.effect]
    lines = [f"  {factor.effect:+9.3g}  {factor.text}" for factor in moved]
    return (
        [_heading(found), "What each of these adds, measured by taking it away:", *lines]
        if lines
        else [_heading(found)]
    )


def write_picture(found: Explanation, path: Path) -> None:
    """The subgraph as a tree: the example at the left, and a line of the page for each row that ends a path."""
    if path.suffix.lower() != ".svg":
        raise SettingError(f"The picture is SVG, so name a file that ends in .svg, not {path.name}.")
    effects = {factor.node: factor.effect for factor in found.factors if factor.kind != "column" and factor.node}
    largest, dots, lines = max(map(abs, effects.values()), default=0) or 1, {}, iter(range(70, 10**6, 22))

    def place(number: int, depth: int) -> float:
        heights = [place(child, depth + 1) for child, node in enumerate(found.nodes) if node.via == number]
        node, effect = found.nodes[number], effects.get(number, 0)
        dots[number] = {
            "x": 24 + 220 * depth,
            "y": (height := sum(heights) / len(heights) if heights else next(lines)),
            "via": node.via,
            "radius": round(3 + 7 * (abs(effect) / largest) ** 0.5, 1),
            "color": "#c62828" if effect > 0 else "#1560bd" if effect < 0 else "#6b7582",
            "title": "".join(filter(str.isprintable, node.title)) + (f" ({effect:+.2g})" if effect else ""),
        }
        return height

    place(0, 0)
    heading, ordered = "".join(filter(str.isprintable, _heading(found))), [dots[number] for number in sorted(dots)]
    with replacing(path) as scratch:
        scratch.write_text(
            template("subgraph.svg").render(heading=heading, dots=ordered, height=next(lines)),
            encoding="utf-8",
        )
