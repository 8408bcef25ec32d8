"""Numbers in text: lists, CSV with any usual separator, and C array initializers."""

import io
import re
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import NoReturn

import numpy as np

from ..errors import InputError
from .files import MAX_TEXT_BYTES, check_size, open_plain, reading

# A spreadsheet's #N/A or #DIV/0! is a missing value, not a comment.
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|//[^\n]*|#(?!N/A|[A-Z/0]+[!?])[^\n]*", re.DOTALL)
_DECLARATION = re.compile(r"\A[\w\s\[\]*<>,:]*=(?=\s*[{\[])")
_FLOAT_SUFFIX = re.compile(r"[fF](?<=[\d.][fF])\b")
_EMPTY_CELL = re.compile(r"[,;|\n][ \"]*[,;|](?=[ \"]*[-+.\d])")
_EMPTY_TAB_CELL = re.compile(r"\t(?<=\d\t)\t+[-+.\d]")
_OTHER_SEPARATOR = re.compile(r"[;|\t](?<=[\d\"][;|\t])[ \"]*[-+.\d]")
_TIGHT_COMMA = re.compile(r",(?<=\d,)\d")
_QUOTED_COMMA = re.compile(r'"[-+]?[\d.]+,\d[\d.eE+-]*"')
_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.I | re.ASCII)
_BAD_VALUE = re.compile(r"[-+−.#\d]|(n/?a|null|none)$", re.I)
_HEADER_SAMPLE = 2**16
_SEPARATORS = str.maketrans(dict.fromkeys(",;|\t{}[]\"'\xa0", " "))


@dataclass(frozen=True)
class Table:
    """`values` is 2-D if there are several lines and all are equally long, else flat."""

    values: np.ndarray
    header: tuple[str, ...]


def read_numbers(path: str | PathLike[str]) -> np.ndarray:
    """The file's numbers in order, flat: int64 if all are written as integers, else float64."""
    return read_table(Path(path)).values.ravel()


def read_table(path: Path) -> Table:
    with reading(path), open_plain(path) as file:
        check_size(path, path.stat().st_size, MAX_TEXT_BYTES)
        content = bytearray()
        while block := file.read(2**20):
            content += block
            check_size(path, len(content), MAX_TEXT_BYTES)
        text = content.decode("utf-8-sig")
    # Every step keeps the line breaks, so that messages can name the line.
    text = "\n" + text.replace("\r\n", "\n").replace("\r", "\n")
    if "/" in text or "#" in text:
        text = _COMMENT.sub(_blank, text)
    text = _DECLARATION.sub(_blank, text)
    header, text = _split_header(_FLOAT_SUFFIX.sub("", text) if "f" in text.lower() else text)
    _refuse_ambiguity(path, text)
    values = _parse(path, text.translate(_SEPARATORS), header)
    if values.ndim == 2 and len(header) == values.shape[1] and header[0] in ("", "index", "id"):
        return Table(values[:, 1:], header[1:])  # A data frame's row numbers.
    return Table(values, header)


def _blank(match: re.Match[str]) -> str:
    return " " + "\n" * match[0].count("\n")


def _split_header(text: str) -> tuple[tuple[str, ...], str]:
    """Set apart the lines above the first line of numbers; the last names columns."""
    header, end = (), 0
    for line in re.finditer(r"[^\n]+", text):
        words = line[0][:_HEADER_SAMPLE].translate(_SEPARATORS).split()
        numbered_columns = line[0].startswith(",0,1") or line[0] == ",0"
        # A line of numbers whose first is mistyped must not pass for a header.
        mostly_numbers = 2 * sum(bool(_NUMBER.fullmatch(word)) for word in words) >= len(words) > 0
        mistyped = len(words) == 1 and _BAD_VALUE.match(words[0])
        if (mostly_numbers or mistyped) and not numbered_columns:
            break
        if words:
            cells = re.split(r"[,;|\t]", line[0].lower().rstrip(",;|\t "))
            header = tuple(cell.strip(" \"'") for cell in (cells if cells[1:] else words))
        end = line.end()
    return header, "\n" * text.count("\n", 0, end) + text[end:]


def _refuse(path: Path, text: str, position: int, problem: str) -> NoReturn:
    line = text.count("\n", 0, position)
    raise InputError(f"{path}, line {line}: {problem}.")


def _refuse_ambiguity(path: Path, text: str) -> None:
    comma = _QUOTED_COMMA.search(text) or (
        _OTHER_SEPARATOR.search(text) and _TIGHT_COMMA.search(text)
    )
    if comma:
        problem = "a comma may be a decimal mark here. Write decimal points, and one separator"
        _refuse(path, text, comma.end(), problem)
    separated = any(mark in text for mark in ",;|")
    if gap := (_EMPTY_CELL if separated else _EMPTY_TAB_CELL).search(text):
        _refuse(path, text, gap.end(), "a cell is empty. Fill it in")


def _parse(path: Path, text: str, header: tuple[str, ...]) -> np.ndarray:
    if text.isspace():
        raise InputError(f"{path} holds no numbers. Check that it is the right file.")
    # "-0" is a float that an integer would lose.
    whole = not any(mark in text for mark in (".", "e", "E", "n", "N", "-0"))
    dtype = np.int64 if whole else np.float64
    try:
        table = np.loadtxt(io.BytesIO(text.encode()), dtype, comments=None, ndmin=2)
        return table if len(table) > 1 else table[0]
    except ValueError:
        pass
    try:
        return np.loadtxt(
            io.BytesIO(text.replace(" ", "\n").encode()), dtype, comments=None, ndmin=2
        ).ravel()
    except ValueError:
        for word in re.finditer(r"[^ \n]+", text):
            if not _NUMBER.fullmatch(word[0]):
                problem = f"{word[0][:40]!r} is not a number. Correct it"
                before = text[text.rfind("\n", 0, word.start()) : word.start()].split()
                if len(before) < len(header) > 1:
                    problem += f", or remove the column {header[len(before)][:40]!r}"
                _refuse(path, text, word.start(), problem)
        raise InputError(f"{path} has an integer beyond 64 bits. Write it as a float.") from None
