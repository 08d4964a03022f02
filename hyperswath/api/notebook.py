"""The HTML by which objects show themselves in Jupyter. All text is escaped here."""

from base64 import b64encode
from collections.abc import Iterable, Mapping
from html import escape

from hyperswath_core.table import Table


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def facts_table(facts: Mapping[str, str]) -> str:
    rows = (_cells("th", [name]) + _cells("td", [value]) for name, value in facts.items())
    return _table(rows)


def figures_table(table: Table) -> str:
    names, rows = table.as_text()
    cells = [_cells("th", names), *(_cells("td", row) for row in rows)]
    return paragraph(table.title) + (_table(cells) if rows else "")


def picture(png: bytes, description: str) -> str:
    source = f"data:image/png;base64,{b64encode(png).decode()}"
    return f'<img src="{source}" alt="{escape(description)}" style="max-width: 100%">'


def _cells(tag: str, texts: Iterable[str]) -> str:
    return "".join(f'<{tag} style="text-align: left">{escape(text)}</{tag}>' for text in texts)


def _table(rows: Iterable[str]) -> str:
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"
