"""Lines of numbers from text, at the speed of a compiled parser. Every text format is read through this."""

import codecs
from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array, ragged_range
from distsub.errors import BadFileError
from distsub.kernels.jit import inline, kernel

#: The tags of lines without a keyword: those that start with a number, and those that start with another word.
NUMBERS = -1
OTHER = -2
_SPACE, _CR, _LF, _HASH, _SLASH, _BACKSLASH = b" \r\n#/\\"
_PLUS, _MINUS, _DOT, _COMMA, _SEMICOLON, _ZERO, _E = b"+-.,;0e"
_POWERS = 10.0 ** np.arange(309)
_LOWER_CASE = 0x20
_MANTISSA_FULL = 10**17  # further digits would overflow, and are below a float64's precision
_NOT_A_NUMBER = "has a coordinate that is not a number"


@inline
def _digit(byte: int) -> bool:
    return _ZERO <= byte <= _ZERO + 9


@inline
def _byte(text: Array, at: int) -> int:
    """A line feed past the end, so that no loop needs a bound. An unsigned index spares the test for negative ones."""
    return text[np.uint64(at)] if at < len(text) else _LF


@inline
def _number(text: Array, at: int) -> tuple[float, int]:
    """The value of the word at `at` (NaN if it is no number), and where it ends. 7/8/9 counts as 7."""
    sign = -1.0 if _byte(text, at) == _MINUS else 1.0
    at += _byte(text, at) == _MINUS or _byte(text, at) == _PLUS
    mantissa, exponent, first = 0, 0, at
    while _digit(_byte(text, at)):
        if mantissa < _MANTISSA_FULL:
            mantissa = mantissa * 10 + (_byte(text, at) - _ZERO)
        else:
            exponent += 1
        at += 1
    valid = at > first
    if _byte(text, at) == _DOT or (_byte(text, at) == _COMMA and _digit(_byte(text, at + 1))):
        at += 1
        while _digit(_byte(text, at)):
            if mantissa < _MANTISSA_FULL:
                mantissa, exponent = mantissa * 10 + (_byte(text, at) - _ZERO), exponent - 1
            at, valid = at + 1, True
    if _byte(text, at) > _SPACE:
        if _byte(text, at) | _LOWER_CASE == _E:
            direction = -1 if _byte(text, at + 1) == _MINUS else 1
            at += 1 + (_byte(text, at + 1) == _MINUS or _byte(text, at + 1) == _PLUS)
            valid, power = valid and _digit(_byte(text, at)), 0
            while _digit(_byte(text, at)):
                power, at = min(power * 10 + (_byte(text, at) - _ZERO), 9999), at + 1
            exponent += direction * power
        at += _byte(text, at) == _COMMA or _byte(text, at) == _SEMICOLON
        end = _byte(text, at)
        valid = valid and (end <= _SPACE or end in (_SLASH, _HASH, _BACKSLASH))
        while _byte(text, at) > _SPACE and _byte(text, at) != _HASH and (_byte(text, at) != _BACKSLASH or not valid):
            at += 1
    if not valid or exponent > 290:
        return np.nan, at
    value = mantissa * _POWERS[exponent] if exponent >= 0 else mantissa / _POWERS[min(-exponent, 308)]
    return sign * value, at


@inline
def _keyword(text: Array, at: int, keywords: Array) -> tuple[int, int]:
    """Which keyword starts at `at`, in any case, and where it ends. A keyword is its packed bytes."""
    first = _byte(text, at)
    if _digit(first) or first in (_MINUS, _PLUS, _DOT):
        return NUMBERS, at
    packed = 0
    while _byte(text, at) > _SPACE:
        packed, at = packed << 8 | _byte(text, at) | _LOWER_CASE, at + 1
    for tag in range(len(keywords)):
        if keywords[tag] == packed:
            return tag, at
    return OTHER, at


@kernel
def _most_words_and_lines(text: Array) -> tuple[int, int]:
    words = lines = 1
    for at in range(len(text)):
        words += (text[at] <= _SPACE) | (text[at] == _BACKSLASH)
        lines += (text[at] == _LF) | (text[at] == _CR)
    return words, lines


@kernel
def _split(text: Array, keywords: Array, values: Array, lines: Array) -> tuple[int, int]:
    """Fill `values`, and `lines` with (tag, first value, first byte) for each line that says something."""
    at = filled = count = 0
    while at < len(text):
        if _byte(text, at) <= _SPACE:
            at += 1
            continue
        if _byte(text, at) != _HASH:
            lines[count, 1], lines[count, 2] = filled, at
            tag, at = _keyword(text, at, keywords)
            lines[count, 0] = tag
            count += 1
            while tag != OTHER and _byte(text, at) not in (_LF, _CR, _HASH):
                if _byte(text, at) <= _SPACE:
                    at += 1
                elif _byte(text, at) == _BACKSLASH:  # the line goes on after the break
                    at += 2 + (_byte(text, at + 1) == _CR and _byte(text, at + 2) == _LF)
                else:
                    values[np.uint64(filled)], at = _number(text, at)
                    filled += 1
        while _byte(text, at) != _LF and _byte(text, at) != _CR:
            at += 1
    lines[count, 1] = filled
    return filled, count


@dataclass(frozen=True)
class Lines:
    """The lines of a text that are neither blank nor comments."""

    text: bytes
    values: Array  #: the numbers of all lines, with NaN for a word that is none
    tags: Array  #: per line: its keyword's position, or NUMBERS, or OTHER
    starts: Array  #: per line: where its numbers start in `values`
    lengths: Array  #: per line: how many numbers it has
    offsets: Array  #: per line: where it starts in `text`

    def __len__(self) -> int:
        return len(self.tags)

    def __getitem__(self, which: Array | slice) -> "Lines":
        return Lines(
            self.text, self.values, self.tags[which], self.starts[which], self.lengths[which], self.offsets[which]
        )

    def require(self, good: Array | np.bool, complaint: str) -> None:
        """Refuse the file at the first line that is not good."""
        if good.all():
            return
        offset = int(self.offsets[good.argmin()])
        lines_before = max(self.text.count(end, 0, offset) for end in (b"\n", b"\r"))
        shown = self.text[offset : offset + 60].splitlines()[0].decode(errors="replace")
        raise BadFileError(f"line {lines_before + 1} {complaint}: {shown!r}")

    def points(self) -> Array:
        """(line, 3): the first three numbers of each line."""
        self.require(self.tags != OTHER, _NOT_A_NUMBER)
        self.require(self.lengths >= 3, "is cut short or is not a point of three numbers")
        points: Array = self.values[self.starts[:, None] + np.arange(3)]
        if not np.isfinite(points).all():
            self.require(np.isfinite(points).all(1), _NOT_A_NUMBER)
        return points

    def indices(self, skip: int, lengths: Array) -> Array:
        """From each line, `lengths` whole numbers after the first `skip`, end to end."""
        values = self.values[ragged_range(self.starts + skip, lengths)]
        whole = (values == np.rint(values)) & (np.abs(values) < 2**53)
        if not whole.all():
            line_of_value = np.repeat(np.arange(len(self)), lengths)
            self[line_of_value].require(whole, "has an index that is not a whole number")
        return values.astype(np.int64)


def plain_text(data: bytes) -> bytes:
    """Text without its byte-order mark."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadFileError("is UTF-16 text, which this format does not allow; save it as UTF-8")
    return data.removeprefix(codecs.BOM_UTF8)


def split_lines(text: bytes, keywords: tuple[str, ...] = (), start: int = 0, stop: int | None = None) -> Lines:
    """Split text into lines of numbers, each after an optional keyword of at most eight letters."""
    packed = np.array([int.from_bytes(word.encode()) for word in keywords], np.int64)
    buffer = np.frombuffer(text, np.uint8)[start:stop]
    most_words, most_lines = _most_words_and_lines(buffer)
    values = np.empty(most_words)
    table = np.empty((most_lines + 1, 3), np.int64)
    value_count, line_count = _split(buffer, packed, values, table)
    tags, starts, offsets = table[:line_count].T
    lengths = np.diff(table[: line_count + 1, 1])
    return Lines(text, values[:value_count], tags, starts, lengths, offsets + start)
