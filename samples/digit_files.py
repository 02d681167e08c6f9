"""Reads labelled digits in the layout of Kaggle's Digit Recognizer: the columns label and pixel0 to pixel783."""

import csv
import io
import re
import zipfile
import zlib
from collections import Counter
from operator import itemgetter
from pathlib import PurePosixPath

import charset_normalizer
import numpy as np

import common

COLUMNS = ["label", *(f"pixel{n}" for n in range(784))]
LARGEST = np.array([9, *[255] * 784])
MOST_BYTES = 500_000_000  # all 70,000 digits of MNIST take 130 MB
FIRST_PIXEL_NAMES = re.compile(r"""pixel[ _]?\d+["' ]*?([,;|\t]| (?=["']?pixel))[ "']*pixel""", re.IGNORECASE)


class UnusableFile(Exception):
    """The message names the cause."""


def read_digits(path):
    """The pixels, 784 to a row, and the labels, from a CSV file or a zip of one."""
    try:
        data = _unzip(path) if zipfile.is_zipfile(path) or path.suffix.lower() == ".zip" else _read(path.open("rb"))
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise UnusableFile(error) from None
    if (text := charset_normalizer.from_bytes(data).best()) is None:
        raise UnusableFile("it is not text; give a CSV file, or a zip of one")
    table = _parse(io.StringIO(str(text), newline=None).readlines())
    return table[:, 1:], table[:, 0]


def _read(file):
    with file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise UnusableFile(f"it holds more than {MOST_BYTES:,} bytes")
    return data


def _unzip(path):
    """Kaggle's zip holds train.csv beside two files without labels."""
    with zipfile.ZipFile(path) as archive:
        tables = [name for name in archive.namelist() if name.lower().endswith(".csv")]
        tables = [name for name in tables if not PurePosixPath(name).name.startswith(".")]  # macOS adds such files
        if not tables:
            raise UnusableFile("it holds no .csv file; save a workbook as CSV first")
        chosen = [name for name in tables if PurePosixPath(name).name.lower() == "train.csv"] or tables
        if len(chosen) > 1:
            raise UnusableFile(f"it holds {', '.join(chosen)}; unpack it and name one of them")
        return _read(archive.open(chosen[0]))


def _parse(lines):
    above, separator = _find_header(lines)
    rows = csv.reader(common.progress(lines[above:], "Reading"), delimiter=separator, skipinitialspace=True)
    try:
        header = next(rows)
        in_order = itemgetter(*_positions(header))
        digits = [_digit(row, header, in_order) for row in rows if row != header and any(map(str.strip, row))]
    except (ValueError, csv.Error) as error:
        raise UnusableFile(f"line {above + rows.line_num} {error}") from None
    return np.array(digits, np.uint8).reshape(-1, len(COLUMNS))


def _find_header(lines):
    """How many lines are above the header, and what separates its names."""
    for above, line in enumerate(lines):
        if names := FIRST_PIXEL_NAMES.search(line):
            return above, names[1]
    raise UnusableFile("it has no header; put the line label,pixel0,pixel1,...,pixel783 above the digits")


def _positions(header):
    names = [re.sub(r"[\W_]", "", name).lower() for name in header]
    counts = Counter(names)
    for name in COLUMNS:
        if counts[name] != 1:
            advice = "; Kaggle's train.csv has labels, and test.csv has none" if name == "label" else ""
            raise ValueError(f"is a header with {counts[name] or 'no'} columns named {name}{advice}")
    if "pixel784" in counts:
        raise ValueError("is a header with a column named pixel784; a digit has 28 x 28 pixels, from 0 to 783")
    return [names.index(name) for name in COLUMNS]


def _digit(row, header, in_order):
    if any(map(str.strip, row[len(header) :] + header[len(row) :])):
        raise ValueError(f"has {len(row)} values, and the header has {len(header)}")
    cells = in_order(row)
    try:
        values = np.array(cells, float)
    except ValueError:
        values = np.array([_number(cell) for cell in cells])
    if (wrong := values != values.round().clip(0, LARGEST)).any():
        at = wrong.argmax()
        raise ValueError(f"has {cells[at]!r:.40} for {COLUMNS[at]}, not a whole number from 0 to {LARGEST[at]}")
    return values.astype(np.uint8)


def _number(cell):
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan
