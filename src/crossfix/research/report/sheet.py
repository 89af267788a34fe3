"""A CSV file as people save it, read into typed columns or refused in one line."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crossfix.core.errors import InputError
from crossfix.core.text import printable

MAX_BYTES = 2**30
MAX_TITLE_ROWS = 50
Parser = Callable[[str], Any]
"""Takes a cell without its padding. Its ValueError says what the cell should have been."""

_FLAGS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "resolved"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n", "unresolved"), False),
}
_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}


def column_name(heading: str) -> str:
    """`Instance ID` is `instance_id`."""
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


def name(cell: str) -> str:
    if not cell:
        raise ValueError("a name")
    return unicodedata.normalize("NFC", cell)


def fold(name: str) -> str:
    """Equal for spellings of one name: letter case, a stray full stop, colours, invisible marks."""
    if not (name.isascii() and name.isprintable()):
        visible = "".join(filter(str.isprintable, printable(name.replace("\0", ""))))
        name = unicodedata.normalize("NFKC", visible)
    return name.casefold().rstrip(". ")


def respelled(names: "pd.Index[str]", known: Iterable[str]) -> "pd.Index[str]":
    """Each name as `known` spells it, if it is there."""
    spelling = {fold(each): each for each in known}
    codes, distinct = pd.factorize(names)
    return pd.Index([spelling.get(fold(each), each) for each in distinct.tolist()], dtype="str")[
        codes
    ]


def flag(cell: str) -> bool:
    try:
        return _FLAGS[re.sub(r"[.,]0{1,2}$", "", cell.lower())]
    except KeyError:
        raise ValueError("1 or 0, true or false, yes or no") from None


def number(cell: str) -> float:
    try:
        value = float(unicodedata.normalize("NFKC", cell))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError("a plain number such as 1234.5")
    return value


def amount(cell: str) -> float:
    if (value := number(cell)) < 0:
        raise ValueError("zero or more")
    return value


def without_thousands_point(parse: Parser) -> Parser:
    def checked(cell: str) -> Any:
        if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cell):
            raise ValueError("unambiguous: with semicolons, its point may mark thousands")
        return parse(cell)

    return checked


def year(cell: str) -> int:
    if not (found := re.search(r"(?<!\d)(19|20)\d\d(?!\d)", cell)):
        raise ValueError("a date with a four-digit year, such as 2023-05-17")
    return int(found[0])


def optional(parse: Parser) -> Parser:
    return lambda cell: None if cell.lower() in _NO_VALUE else parse(cell)


class Sheet:
    """Rows are numbered as a spreadsheet shows them."""

    def __init__(self, path: Path, key: str, rename: Callable[[str], str]) -> None:
        """The header is the first row that names the column `key`."""
        self.path, self._rename = path, rename
        data = read_limited(path)
        try:
            skipped, delimiter, headings = self._find_header(data, key)
            cells = pd.read_csv(
                io.BytesIO(data),
                sep=delimiter,
                header=None,
                names=range(len(headings) + 1),  # Room for a delimiter that ends each row.
                skiprows=skipped,
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                encoding="utf-8-sig",
            )
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from None
        except (pd.errors.ParserError, csv.Error) as error:
            problem = str(error).rpartition("error: ")[2].strip()
            raise InputError(f"{path} is not a well-formed CSV file: {problem}") from None
        self.may_have_decimal_commas = delimiter == ";"
        # Each cell becomes the code of its text, so that each distinct text is handled once.
        coded = [pd.factorize(cells[place].to_numpy()) for place in cells.columns]
        self._texts = [list(map(str.strip, texts)) for _, texts in coded]
        self._places = self._place_columns(headings)
        codes = pd.DataFrame({place: each for place, (each, _) in enumerate(coded)})
        codes.index += skipped + 1
        self._codes = self._data_rows(codes)

    def __contains__(self, column: str) -> bool:
        return column in self._places

    @property
    def columns(self) -> list[str]:
        return list(self._places)

    def read(self, parsers: Mapping[str, Parser]) -> pd.DataFrame:
        if missing := [column for column in parsers if column not in self]:
            raise InputError(
                f"{self.path} has no column {', '.join(missing)}; "
                f"its columns are {', '.join(self.columns[:12])}"
            )
        return pd.DataFrame({column: self._parse(column, how) for column, how in parsers.items()})

    def without_repeats(self, rows: pd.DataFrame, key: list[str]) -> pd.DataFrame:
        """A row that stands twice counts once; two that disagree are an error."""
        if not rows.duplicated(key).any():
            return rows
        rows = rows.drop_duplicates()
        if (clashes := rows[rows.duplicated(key, keep=False)]).empty:
            return rows
        which = clashes.iloc[0][key]
        first, second = clashes.index[(clashes[key] == which).all(axis=1)][:2]
        remedy = "" if "system" in key else ", or add a column system"
        raise InputError(
            f"{self.path}, rows {first} and {second}, disagree about {', '.join(which)}: "
            f"keep one row for each {' and '.join(key)}{remedy}"
        )

    def _parse(self, column: str, parse: Parser) -> "pd.Series[Any]":
        cells, texts = self._codes[self._places[column]], self._texts[self._places[column]]
        codes, distinct = pd.factorize(cells.to_numpy())
        values = []
        for code in distinct.tolist():
            try:
                values.append(parse(texts[code]))
            except ValueError as error:
                found = repr(texts[code][:60]) if texts[code] else "empty"
                raise InputError(
                    f"{self.path}, row {(cells == code).idxmax()}: "
                    f"{column} is {found}, but must be {error}"
                ) from None
        if any(isinstance(value, str) for value in values):
            values = _commonest_spellings(values, np.bincount(codes))
        return pd.Series(values).take(codes).set_axis(cells.index)

    def _find_header(self, data: bytes, key: str) -> tuple[int, str, list[str]]:
        for delimiter in ",;\t|":
            lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", newline="")
            rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            for skipped, row in enumerate(islice(rows, MAX_TITLE_ROWS)):
                headings = [self._rename(column_name(cell)) for cell in row]
                if key in headings and len(headings) > 1:
                    return skipped, delimiter, headings
        raise InputError(f"{self.path} is not the CSV table expected: it has no column {key}")

    def _place_columns(self, headings: list[str]) -> dict[str, int]:
        places = {heading: place for place, heading in enumerate(headings) if heading}
        for place, heading in enumerate(headings):
            if heading and places[heading] != place:
                raise InputError(f"{self.path} has two columns that mean {heading}")
        return places

    def _data_rows(self, codes: pd.DataFrame) -> pd.DataFrame:
        """Without blank rows, or the header, which files that were joined end to end repeat."""
        filled = [
            np.fromiter(map(bool, texts), bool)[codes[place]]
            for place, texts in enumerate(self._texts)
        ]
        if filled[-1].any():
            row = codes.index[filled[-1]][0]
            raise InputError(f"{self.path}, row {row}, has more cells than the header")
        # The header came first, so all its codes are 0.
        rows: pd.DataFrame = codes[np.any(filled, axis=0) & codes.to_numpy().any(axis=1)]
        if rows.empty:
            raise InputError(f"{self.path} has a header but no rows")
        return rows


def _commonest_spellings(names: list[Any], counts: NDArray[Any]) -> list[Any]:
    folded = [each and fold(each) for each in names]
    if len(set(folded)) == len(names):
        return names
    rarest_first = np.argsort(-counts, stable=True)[::-1].tolist()
    commonest = {folded[place]: names[place] for place in rarest_first}
    return [commonest[each] for each in folded]


def read_limited(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 2**30} GiB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
