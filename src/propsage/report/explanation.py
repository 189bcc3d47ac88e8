"""An explanation as text, and as a picture of the subgraph."""

import itertools
import math
from collections.abc import Mapping
from pathlib import Path

from propsage.errors import SettingError, plural
from propsage.evaluation import Explanation
from propsage.report.page import template
from propsage.report.text import printable
from propsage.schema.saving import replacing

_SHOWN = 8  # factors
_SHOWN_ROWS = 3

# The picture's layout, in pixels.
_MARGIN = 24
_COLUMN_WIDTH = 220
_FIRST_LINE = 70
_LINE_HEIGHT = 22


def _heading(explanation: Explanation) -> str:
    return f"{explanation.key}: {explanation.output} {explanation.score:.4g}"


def explanation_lines(explanation: Explanation) -> list[str]:
    """The score as a base and the largest effects, and the nearby rows that it depends on most."""
    lines = [*filter(None, [explanation.question]), _heading(explanation)]
    # The same decimals throughout, so that the column can be seen to add up.
    largest = max(abs(explanation.base), *(abs(factor.effect) for factor in explanation.factors[:1]), 1e-9)
    decimals = max(0, 2 - math.floor(math.log10(largest)))
    lines.append(f"  {explanation.base:10,.{decimals}f}  a typical row")
    shown = [factor for factor in explanation.factors[:_SHOWN] if round(factor.effect, decimals)]
    lines += (f"  {factor.effect:+10,.{decimals}f}  {factor.text}" for factor in shown)
    if rest := explanation.factors[len(shown) :]:
        total = sum(factor.effect for factor in rest)
        lines.append(f"  {total:+z10,.{decimals}f}  {plural(len(rest), 'smaller reason')}")
    if rows := [row for row in explanation.rows[:_SHOWN_ROWS] if round(row.effect, decimals)]:
        lines.append("What single rows and links add, measured by taking each one away:")
        lines += (f"  {row.effect:+10,.{decimals}f}  {row.text}" for row in rows)
    return lines


def base_line(base: Mapping[str, float]) -> str:
    """What the effects that `predict` writes add up from."""
    shown = [f"{name} {score:.4g}" for name, score in list(base.items())[:_SHOWN]]
    more = f", and {len(base) - _SHOWN:,} more" if len(base) > _SHOWN else ""
    return f"Effects are measured from a typical row, which has {', '.join(shown)}{more}."


def write_picture(explanation: Explanation, path: Path) -> None:
    """The subgraph as a tree: the example at the left, and a line of the page for each row that ends a path."""
    if path.suffix.lower() != ".svg":
        raise SettingError(f"The picture is SVG, so name a file that ends in .svg, not {path.name}.")
    effects = {row.node: row.effect for row in explanation.rows if row.node}
    largest = max(map(abs, effects.values()), default=0) or 1
    free_lines = itertools.count(_FIRST_LINE, _LINE_HEIGHT)
    dots = {}

    def place(number: int, depth: int) -> float:
        """Place a node's subtree, with the node level with the middle of its children. Returns its height."""
        heights = [place(child, depth + 1) for child, node in enumerate(explanation.nodes) if node.via == number]
        height = sum(heights) / len(heights) if heights else next(free_lines)
        node = explanation.nodes[number]
        effect = effects.get(number, 0)
        dots[number] = {
            "x": _MARGIN + _COLUMN_WIDTH * depth,
            "y": height,
            "via": node.via,
            "radius": round(3 + 7 * (abs(effect) / largest) ** 0.5, 1),
            "color": _color(effect),
            "title": printable(node.title) + (f" ({effect:+.2g})" if effect else ""),
        }
        return height

    place(0, 0)
    picture = template("subgraph.svg").render(
        heading=printable(" - ".join(filter(None, [_heading(explanation), explanation.question]))),
        dots=[dots[number] for number in sorted(dots)],
        height=next(free_lines),
    )
    with replacing(path) as scratch:
        scratch.write_text(picture, encoding="utf-8")


def _color(effect: float) -> str:
    """Red raises the score, blue lowers it, and grey does neither."""
    if effect == 0:
        return "#6b7582"
    return "#c62828" if effect > 0 else "#1560bd"
