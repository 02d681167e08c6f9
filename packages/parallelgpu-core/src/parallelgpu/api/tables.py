"""Reports that read well in a terminal and in a notebook."""

import html
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def render(self, style: str) -> str:
        from tabulate import tabulate  # slow to import

        texts = [at for at, cell in enumerate(self.rows[0] if self.rows else ()) if isinstance(cell, str)]
        return tabulate(self.rows, self.headings, style, ".3f", ",", disable_numparse=texts, preserve_whitespace=True)


class Report:
    def sections(self) -> Iterator[tuple[str, Table | str]]:
        """Titles, each with a table or a listing."""
        raise NotImplementedError

    def __repr__(self) -> str:
        texts = ((title, part if isinstance(part, str) else part.render("simple")) for title, part in self.sections())
        return "\n\n".join(f"{title}\n{text}" for title, text in texts)

    def _repr_html_(self) -> str:
        return "\n".join(
            f"<details><summary>{html.escape(title)}</summary><pre>{html.escape(part)}</pre></details>"
            if isinstance(part, str)
            else f'<h4>{html.escape(title)}</h4><div style="white-space: pre">{part.render("html")}</div>'
            for title, part in self.sections()
        )
