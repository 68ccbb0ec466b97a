"""Tables whose rows begin with a name, which may be long and is never cut."""

from collections.abc import Sequence
from typing import NamedTuple

from nnrun.cli.shared.printing import console

GAP = "  "


class Row(NamedTuple):
    cells: Sequence[str]
    #: Secondary text. It follows the cells where every row has room for that, and otherwise goes underneath.
    detail: str = ""
    style: str = ""


def print_table(header: Row, rows: Sequence[Row], left: int = 1) -> None:
    """The first `left` columns are aligned left. As in `df`, a name that does not fit gets a line of its own."""
    from rich.cells import cell_len
    from rich.text import Text

    from nnrun.exporters.wording import printable

    out = console()
    rows = [
        Row([*map(printable, r.cells)], printable(r.detail), r.style) for r in (header._replace(style="bold"), *rows)
    ]
    widths = [max(map(cell_len, column)) for column in zip(*(row.cells for row in rows))]
    figures = sum(width + len(GAP) for width in widths[1:])
    widths[0] = min(widths[0], max(out.width - figures, cell_len(header.cells[0])))
    beside = widths[0] + figures + len(GAP) + max(cell_len(row.detail) for row in rows) <= out.width

    text = Text()
    for row in rows:
        cells = list(row.cells)
        if cell_len(cells[0]) > widths[0]:
            text.append(cells[0] + "\n", row.style)
            cells[0] = ""
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(cells, widths)]
        line = GAP.join(cell + pad if i < left else pad + cell for i, (cell, pad) in enumerate(zip(cells, pads)))
        if beside and row.detail:
            text.append(line + GAP, row.style).append(row.detail, row.style or "dim")
        else:
            text.append(line.rstrip(), row.style)
        if not beside and row.detail and row is not rows[0]:
            for part in Text(row.detail).wrap(out, out.width - 2 * len(GAP)):
                text.append(f"\n{GAP * 2}{part.plain.rstrip()}", "dim")
        text.append("\n")
    out.print(text, soft_wrap=True)


def print_facts(facts: dict[str, str]) -> None:
    """A label and a value on each line."""
    width = max(map(len, facts))
    print_lines(*(f"{label:{width}}{GAP}{value}" for label, value in facts.items()))


def print_lines(*lines: str) -> None:
    from nnrun.exporters.wording import printable

    console().print("\n".join(map(printable, lines)), soft_wrap=True)
