"""The page as GitHub-flavoured Markdown, without its charts."""

import re

from deliverycli.report.page import Block, Folded, Grid, Page, Remarks, ShellCommand, TextTable
from deliverycli.report.phrases import printable

# What could start markup, mathematics, an emoji or an automatic link.
_ACTIVE = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+](?= )|:(?=//|[\w+-]+:)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def to_markdown(page: Page) -> str:
    banners = [
        f"> **{_text(item.label)}.** {_text(item.text)} {_text(item.note)}".strip() for item in page.standing
    ]
    parts = [f"# {_text(page.name)}", *banners, _text(page.subtitle)]
    if page.tiles:
        rows = []
        for tile in page.tiles:
            detail = "; ".join(line.removesuffix(".") for line in tile.lines)
            rows.append([tile.title, f"{tile.value} {tile.unit}".strip(), detail])
        parts.append(_block(TextTable(["result", "value", "detail"], "lrl", rows)))
    parts.append(_text(page.main_effects))
    if page.next_steps:
        parts += ["## What to do", *map(_block, page.next_steps)]
    elif page.weaknesses:
        parts += ["## What to worry about", _block(Remarks(page.weaknesses))]
    for section in page.sections:
        if blocks := [text for block in section.blocks if (text := _block(block))]:
            label = f" ({section.label})" if section.label else ""
            parts += [f"## {_text(section.title + label)}", *blocks]
    return "\n\n".join(part for part in parts if part) + "\n"


def _block(block: Block) -> str:
    match block:
        case str():
            return _text(block)
        case TextTable():
            return _table(block)
        case Remarks():
            lines = [
                f"- **{_text(item.label)}:** {_text(item.text)} {_text(item.note)}" for item in block.items
            ]
            return "\n".join(line.strip() for line in lines)
        case ShellCommand():
            return f"    {' '.join(block.text.splitlines())}"
        case Folded():
            inside = "\n\n".join(map(_block, block.blocks))
            return f"<details><summary>{block.title.translate(_ENTITIES)}</summary>\n\n{inside}\n\n</details>"
        case Grid():
            return "\n\n".join(_table(table) for table in block.cells if isinstance(table, TextTable))


def _table(table: TextTable) -> str:
    rules = ["--:" if side == "r" else ":--" for side in table.align]
    rows = [[*map(_text, table.head)], rules, *([_text(str(cell)) for cell in row] for row in table.cells)]
    return ("\n".join(f"| {' | '.join(row)} |" for row in rows) + f"\n\n{_text(table.note)}").strip()


def _text(text: str) -> str:
    line = " ".join(printable(text).split())
    return _ACTIVE.sub(r"\\\g<0>", line).translate(_ENTITIES)
