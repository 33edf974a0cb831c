"""Numbers as people write them: with either decimal mark, groups of digits, and a unit."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

POINT, COMMA = ".", ","
OTHER_MARK = {POINT: COMMA, COMMA: POINT}
SYMBOLS = "%$€£¥₹"
"""The units that may be mixed in a column, and that a single cell may have."""
FEW_VALUES = 20  # with no more, whole numbers that have a unit or leading zeros are names of categories

PLAIN = r"^-?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_PARTS = (
    r"^(?P<sign>-?)(?P<before>\pL{1,3}\.|[\pL\p{Sc}%]{0,4})"
    r"(?P<digits>-?[\d.,]*\d[.,]?(?:[eE]-?\d+)?)(?P<after>(?:[\pL\p{Sc}%°/]{1,5}[23.]?)?)$"
)


class Numerals(NamedTuple):
    """A column's cells, taken apart. Both arrays have a gap where a cell is no number.

    Attributes:
        digits: Each cell's sign, digits and marks, such as "-1,200.50".
        units: What stands before or after them, such as "€", "kg" or "".
    """

    digits: pa.Array
    units: pa.Array

    @classmethod
    def of(cls, cells: pa.Array) -> "Numerals":
        """The parts of cells such as "$1,200.50", "(3)" or "12 kg"."""
        if pc.all(pc.match_substring_regex(cells, PLAIN)).as_py():  # the patterns below take 8 ms to compile
            return cls(cells, pc.utf8_slice_codeunits(cells, 0, 0))
        cells = pc.replace_substring_regex(pc.utf8_normalize(cells, "NFKC"), r"[\s'’+]", "")
        cells = pc.replace_substring(cells, "−", "-")
        cells = pc.replace_substring_regex(cells, r"^(\D{0,4})\((.*)\)$|^(.*\d\D{0,4})-$", r"-\1\2\3")  # a loss
        sign, before, digits, after = pc.extract_regex(cells, _PARTS).flatten()
        nothing = pa.scalar("", cells.type)
        return cls(*(pc.binary_join_element_wise(*pair, nothing) for pair in ((sign, digits), (before, after))))

    def plain(self, decimal: str, units: Collection[str]) -> pa.Array:
        """The cells as a program spells numbers, with a gap for each that has another unit or does not fit the mark."""
        grouping = OTHER_MARK[decimal]
        grouped = rf"^-?[1-9]\d{{0,2}}([{grouping}]\d{{2,3}})*[{grouping}]\d{{3}}([{decimal}]\d+)?$"
        is_grouped = pc.match_substring_regex(self.digits, grouped)
        cells = pc.replace_substring(self.digits, grouping, "")
        fits = pc.or_(is_grouped, pc.equal(cells, self.digits))
        cells = pc.replace_substring(cells, decimal, POINT)
        fits = pc.and_(fits, pc.match_substring_regex(cells, PLAIN))
        fits = pc.and_(fits, pc.is_in(self.units, pa.array(["", *units], self.units.type)))
        return pc.if_else(fits, cells, None)

    def how_many(self, decimal: str, units: Collection[str]) -> int:
        """How many cells are numbers with that mark, and with one of those units or none."""
        return pc.count(self.plain(decimal, units)).as_py()

    def share_with(self, mark: str) -> float:
        """The share of the numbers that hold `mark`."""
        return pc.mean(pc.match_substring(self.digits, mark)).as_py() or 0.0

    def symbols(self) -> list[str]:
        """The units that are among `SYMBOLS`."""
        return sorted(set(pc.unique(self.units).to_pylist()) & set(SYMBOLS))


def worded_unit(cells: pa.Array, numerals: Numerals) -> list[str]:
    """The unit, such as "CHF" or "kg", that most of `cells` have. Names such as "A12" and "Lot 3" have none."""
    unit, count = Counter(numerals.units.to_pylist()).most_common(1)[0] if len(cells) else (None, 0)
    if not unit or unit in SYMBOLS or 2 * count <= len(cells):
        return []
    has_fractions = numerals.share_with(POINT) or numerals.share_with(COMMA)
    has_symbol = not unit.isalpha()
    is_code = re.match(r"[^\W\d]+\d", cells[0].as_py())
    is_varied = len(pc.unique(cells)) > FEW_VALUES
    return [unit] if has_fractions or has_symbol or (is_varied and not is_code) else []
