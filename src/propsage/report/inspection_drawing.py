"""The schema as a picture: a box for each table, and an arrow from each link to the table that it points at."""

import os
from dataclasses import dataclass
from html import escape
from pathlib import Path

from propsage.errors import SettingError
from propsage.report.text import printable
from propsage.schema import Discovery
from propsage.schema.saving import check_writable, replacing

_LINE, _LETTER, _PAD, _GAP_X, _GAP_Y = 18, 7.3, 10, 90, 24  # pixels, for 12-pixel monospace text
_MAX_FEATURES = 6
_MAX_LETTERS = 36


@dataclass(frozen=True)
class _Box:
    title: str
    lines: tuple[str, ...]
    arrows: tuple[tuple[int, str], ...]  # the line that each starts from, and the table that it points at
    made: bool  # from a link's values, with no table of its own

    @property
    def width(self) -> int:
        return round(max(map(len, (self.title, *self.lines))) * _LETTER) + 2 * _PAD

    @property
    def height(self) -> int:
        return (len(self.lines) + 1) * _LINE + _PAD


def _short(name: str) -> str:
    return printable(name, _MAX_LETTERS)


def _boxes(discovery: Discovery) -> dict[str, _Box]:
    boxes = {}
    for name, table in discovery.schema.tables.items():
        roles = {"key": "+".join(table.key), "time": table.time, "arrival": table.arrival}
        lines = [f"{_short(column)}: {role}" for role, column in roles.items() if column]
        arrows = tuple((len(lines) + at, link.table) for at, link in enumerate(table.links))
        lines += [f"{_short(link.name)}: link" for link in table.links]
        features = [f"{_short(column)}: {kind}" for column, kind in table.columns.items() if kind != "ignore"]
        lines += features[:_MAX_FEATURES]
        if len(features) > _MAX_FEATURES:
            lines.append(f"and {len(features) - _MAX_FEATURES} more")
        boxes[name] = _Box(f"{_short(name)} ({discovery.facts[name].rows:,})", tuple(lines), arrows, made=False)
    made = (table for box in boxes.values() for _, table in box.arrows if table not in boxes)
    return boxes | {table: _Box(_short(table), ("(no table)",), (), made=True) for table in made}


def _columns(boxes: dict[str, _Box]) -> list[list[str]]:
    """Tables in columns, so that arrows run from left to right, except round a cycle."""
    columns = []
    left = list(boxes)
    while left:
        pointed_at = {table for name in left for _, table in boxes[name].arrows if table != name}
        columns.append([name for name in left if name not in pointed_at] or left[:1])
        left = [name for name in left if name not in columns[-1]]
    return columns


def _corners(boxes: dict[str, _Box]) -> dict[str, tuple[int, int]]:
    """Each box's top left corner: as near as there is room to the height of the arrows that reach it."""
    corners: dict[str, tuple[int, int]] = {}
    arriving: dict[str, list[int]] = {name: [] for name in boxes}
    x = _GAP_Y
    for column in _columns(boxes):
        wanted = {name: sum(arriving[name]) // max(len(arriving[name]), 1) for name in column}
        y = _GAP_Y
        for name in sorted(column, key=wanted.__getitem__):
            y = max(y, wanted[name] - boxes[name].height)
            corners[name] = (x, y)
            for line, table in boxes[name].arrows:
                arriving[table].append(y + (line + 1) * _LINE)
            y += boxes[name].height + _GAP_Y
        x += max(boxes[name].width for name in column) + _GAP_X
    return corners


def _svg_arrow(box: _Box, corner: tuple[int, int], line: int, target: tuple[int, int]) -> str:
    x = corner[0] + box.width
    y = corner[1] + (line + 2) * _LINE - 4
    to_x = x if target == corner else target[0]
    to_y = target[1] + _LINE - 4
    pull = _GAP_X // 2
    curve = f"M{x},{y} C{x + pull},{y} {to_x + (pull if target == corner else -pull)},{to_y} {to_x},{to_y}"
    return f'<path d="{curve}" fill="none" stroke="#5b6b7c" marker-end="url(#head)"/>'


def _svg_box(box: _Box, x: int, y: int) -> str:
    look = 'fill="#fff" stroke-dasharray="4 3"' if box.made else 'fill="#eef3f8"'
    parts = [f'<rect x="{x}" y="{y}" width="{box.width}" height="{box.height}" rx="5" stroke="#5b6b7c" {look}/>']
    for at, line in enumerate((box.title, *box.lines), 1):
        weight = ' font-weight="bold"' if at == 1 else ""
        parts.append(f'<text x="{x + _PAD}" y="{y + at * _LINE}"{weight}>{escape(line)}</text>')
    return "\n".join(parts)


def _svg(boxes: dict[str, _Box]) -> str:
    corners = _corners(boxes)
    width = max(x + boxes[name].width for name, (x, _) in corners.items()) + _GAP_X // 2
    height = max(y + boxes[name].height for name, (_, y) in corners.items()) + _GAP_Y
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        'font-family="monospace" font-size="12">',
        '<marker id="head" refX="9" refY="4" markerWidth="9" markerHeight="8" orient="auto">'
        '<path d="M0,0 L9,4 L0,8 z" fill="#5b6b7c"/></marker>',
        '<rect width="100%" height="100%" fill="#fff"/>',
    ]
    for name, box in boxes.items():
        parts += [_svg_arrow(box, corners[name], line, corners[table]) for line, table in box.arrows]
    parts += [_svg_box(box, *corners[name]) for name, box in boxes.items()]
    return "\n".join([*parts, "</svg>\n"])


def _dot(boxes: dict[str, _Box]) -> str:
    number = {name: at for at, name in enumerate(boxes)}
    parts = ["digraph schema {", 'rankdir=LR; node [shape=box, fontname="monospace", fontsize=10];']
    for name, box in boxes.items():
        rows = "".join(
            f'<tr><td align="left" port="p{at}">{escape(line)}</td></tr>' for at, line in enumerate(box.lines)
        )
        label = f'<<table border="0"><tr><td><b>{escape(box.title)} </b></td></tr>{rows}</table>>'.replace(
            "\\", "&#92;"
        )
        parts.append(f"t{number[name]} [label={label}{', style=dashed' if box.made else ''}];")
        parts += [f"t{number[name]}:p{line} -> t{number[table]};" for line, table in box.arrows]
    return "\n".join([*parts, "}\n"])


_FORMATS = {".svg": _svg, ".dot": _dot}


def check_drawing(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in _FORMATS:
        raise SettingError(f"{path} should end in .svg, or in .dot for Graphviz.")
    check_writable(Path(path))


def draw(discovery: Discovery, path: str | os.PathLike[str]) -> None:
    check_drawing(path)
    with replacing(Path(path)) as scratch:
        scratch.write_text(_FORMATS[Path(path).suffix.lower()](_boxes(discovery)), encoding="utf-8")
