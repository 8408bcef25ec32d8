"""Tables for the terminal, in which users' names stay text."""

from collections.abc import Iterable, Mapping, Sequence

from tabulate import SEPARATING_LINE, tabulate

Row = Sequence[object]


def printable(name: str) -> str:
    """A layer's name, with no character that a terminal would act on."""
    return name if name.isprintable() else repr(name)


def table(columns: Mapping[str, str], rows: Iterable[Row], totals: Sequence[Row] = ()) -> str:
    """`columns` gives each heading a format for its numbers, or "" for text. None is a blank."""

    def cells(row: Row) -> list[str]:
        pairs = zip(row, columns.values(), strict=True)
        return ["" if value is None else printable(format(value, spec)) for value, spec in pairs]

    lines = [*map(cells, rows), *[SEPARATING_LINE] * bool(totals), *map(cells, totals)]
    aligned = ["right" if spec else "left" for spec in columns.values()]
    return tabulate(lines, list(columns), colalign=aligned, disable_numparse=True)
