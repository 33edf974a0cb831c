"""Finding the header in a grid of cells, which may have a title above it."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from lnl_jax.data.dataset import canonical, listed

SEARCHED_ROWS = 100

Wanted = Sequence[Collection[str]]
"""The columns that a header should have. Each entry holds the names that one of them may go by."""


class Header(NamedTuple):
    """Where the header is, counting from 0, and how many of the wanted columns it names."""

    row: int
    matches: int


def name_key(name: str) -> str:
    """What the spellings of one column name share: "File Name", "file_name" and "fileName" are the same."""
    return re.sub(r"[\s_.\-\ufeff]", "", canonical(name).casefold())


def width(cells: Sequence[str]) -> int:
    """The number of cells up to the last one that is not blank."""
    return max((place + 1 for place, cell in enumerate(cells) if cell.strip()), default=0)


def find_header(rows: Sequence[Sequence[str]], wanted: Wanted) -> Header:
    """The first of `rows` that names the most wanted columns or, if none names any, the first of the usual width."""
    wanted_keys = [set(map(name_key, names)) for names in wanted]
    widths = [width(cells) for cells in rows]
    usual_width = max(Counter(filter(None, widths)).items(), key=lambda item: item[::-1], default=(0, 0))[0]

    def rank(row: int) -> tuple[int, bool]:
        keys = set(map(name_key, rows[row]))
        return sum(not keys.isdisjoint(names) for names in wanted_keys), widths[row] >= usual_width

    best = max(range(len(rows)), key=rank, default=0)
    return Header(best, rank(best)[0] if rows else 0)


def column_names(cells: Sequence[str]) -> list[str]:
    """A name of its own for each header cell. Blank and repeated ones are named as pandas names them."""
    names = []
    times_seen: Counter[str] = Counter()
    for place, cell in enumerate(cells):
        name = " ".join(canonical(cell).split()) or f"Unnamed: {place}"
        names.append(f"{name}.{times_seen[name]}" if times_seen[name] else name)
        times_seen[name] += 1
    return names


def repeats_header(cells: Sequence[str], header: Sequence[str]) -> bool:
    """Files that were joined end to end have their header more than once."""
    if cells[0].strip("\ufeff ") != header[0].strip():  # the quick test, since every record is asked
        return False
    return list(map(name_key, cells[: width(cells)])) == list(map(name_key, header[: width(header)]))


_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?")
# What nearly all cells of a column may have, and its name seldom has: being a number, digits, spaces, a suffix.
_TRAITS = (_NUMBER.fullmatch, re.compile(r"\d").search, re.compile(" ").search, re.compile(r"\.\w").search)


def _vote(top: str, cells: list[str], wanted_keys: set[str]) -> int:
    """1 if `top` looks like one of the `cells` under it, -1 if it looks like their name, and 0 if nothing tells."""
    if top in cells:
        return 1
    are_categories = 5 * len(set(cells)) <= len(cells)
    usual_traits = [trait for trait in _TRAITS if sum(map(bool, map(trait, cells))) >= 0.9 * len(cells)]
    if name_key(top) in wanted_keys or are_categories or not all(trait(top) for trait in usual_traits):
        return -1
    return 1 if usual_traits else 0


def is_data(top: Sequence[str], body: Sequence[Sequence[str]], wanted: Wanted) -> bool:
    """The row `top`, which would be the header of the rows `body`, is one of them."""
    names = [cell.strip() for cell in top if cell.strip()]
    if names == list(map(str, range(len(names)))):  # as pandas names the columns of an array
        return False
    wanted_keys = {name_key(name) for each in wanted for name in each}
    records = [cells for cells in body if width(cells) and not repeats_header(cells, top)]
    votes = set()
    for place, cell in enumerate(top):
        column = [cells[place].strip() for cells in records if place < len(cells) and cells[place].strip()]
        if cell.strip() and column:
            votes.add(_vote(cell.strip(), column, wanted_keys))
    return 1 in votes and -1 not in votes


def no_header(top: Sequence[str]) -> str:
    """What to say of a file whose first row, `top`, is data."""
    return (
        f"seems to have no header: {listed((cell[:30] for cell in top), 3)} look like cells. "
        "Add a first line that names the columns, with 'label' over the labels and 'text' over any texts"
    )
