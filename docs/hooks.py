"""Puts each command's own help into the reference page."""

import typer

from propsage.cli import app


def on_page_markdown(markdown, **_):
    sections = []
    for name, command in typer.main.get_command(app).commands.items():
        text = command.get_help(typer.Context(command, info_name=f"propsage {name}", terminal_width=100))
        sections.append(f"### {name}\n\n```text\n{text}\n```")
    return markdown.replace("<!-- commands -->", "\n\n".join(sections))
