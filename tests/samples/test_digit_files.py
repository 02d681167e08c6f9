"""Digit files as people save them give the same digits, or a message that names the cause."""

import zipfile

import numpy as np
import pytest

import digit_files
from digit_files import COLUMNS, UnusableFile, read_digits

LABELS = [7, 0, 9]
PIXELS = np.random.default_rng(1).integers(0, 256, (3, 784))
ROWS = [COLUMNS, *([label, *pixels] for label, pixels in zip(LABELS, PIXELS, strict=True))]


def text_of(rows=ROWS, separator=",", form="{}"):
    return "".join(separator.join(form.format(cell) for cell in row) + "\n" for row in rows)


def with_cell(row, column, value):
    rows = [list(each) for each in ROWS]
    rows[row][column] = value
    return text_of(rows)


def write(folder, content):
    if isinstance(content, dict):
        with zipfile.ZipFile(folder / "digits.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in content.items():
                archive.writestr(name, text)
        return folder / "digits.zip"
    (folder / "digits.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / "digits.csv"


CLEAN, HEADER, UNLABELLED = text_of(), text_of(ROWS[:1]), text_of([row[1:] for row in ROWS])
READABLE = {
    "clean": CLEAN,
    **{f"separator {separator!r}": text_of(separator=separator) for separator in (";", "\t", "|", " ", ", ", " ; ")},
    **{encoding: f"Écriture, numérisée\n{CLEAN}".encode(encoding) for encoding in ("utf-16", "utf-16-le", "cp1252")},
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "upper case": CLEAN.upper(),
    "names with spaces": CLEAN.replace("pixel", "Pixel "),
    "quoted": text_of(form='"{}"'),
    "Windows lines": CLEAN.replace("\n", "\r\n"),
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": '"My digits; label and pixel0\n\nsep=,\n' + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "columns reversed": text_of([row[::-1] for row in ROWS]),
    "index column": text_of([[number or "", *row] for number, row in enumerate(ROWS)]),
    "files joined": text_of(ROWS[:2]) + text_of([COLUMNS, *ROWS[2:]]),
    "decimal points": HEADER + text_of(ROWS[1:], form="{}.0"),
    "decimal commas": HEADER.replace(",", ";") + text_of(ROWS[1:], ";", "{},00"),
    "zip": {"digits/mine.CSV": CLEAN, "__MACOSX/digits/._mine.CSV": "\0\5", "notes.txt": "hello"},
    "Kaggle's zip": {"test.csv": UNLABELLED, "train.csv": CLEAN, "sample_submission.csv": "ImageId,Label"},
}
UNUSABLE = {
    "empty": ("", "no header"),
    "headless": (text_of(ROWS[1:]), "no header"),
    "binary": (np.random.default_rng(1).bytes(5000), "not text"),
    "no labels": (UNLABELLED, "no columns named label; Kaggle's train.csv has"),
    "a pixel missing": (text_of([row[:-1] for row in ROWS]), "line 1 .* no columns named pixel783"),
    "a name twice": (with_cell(0, 9, "Pixel0"), "2 columns named pixel0"),
    "a larger picture": (text_of([[*COLUMNS, "pixel784"], [0] * 786]), "pixel784"),
    "cut short": (CLEAN[:-1000], r"line 4 has \d+ values, and the header has 785"),
    "a value too many": (with_cell(2, 5, "1,2"), "line 3 has 786 values"),
    "an empty cell": ("Title\n\n" + with_cell(1, 3, ""), "line 4 has '' for pixel2"),
    "a word": (with_cell(2, 0, "seven"), "line 3 has 'seven' for label"),
    "no digit": (with_cell(2, 0, 10), "'10' for label, not a whole number from 0 to 9"),
    **{f"pixel {value}": (with_cell(3, 1, value), f"'{value}' for pixel0") for value in (256, -1, 0.5, "nan", "inf")},
    "a workbook": ({"xl/workbook.xml": ""}, "no .csv file"),
    "two tables": ({"a.csv": CLEAN, "b.csv": CLEAN}, "a.csv, b.csv; unpack it"),
}


@pytest.mark.parametrize("name", READABLE)
def test_readable(tmp_path, name):
    pixels, labels = read_digits(write(tmp_path, READABLE[name]))
    assert labels.tolist() == LABELS
    np.testing.assert_array_equal(pixels, PIXELS)


@pytest.mark.parametrize("name", UNUSABLE)
def test_unusable(tmp_path, name):
    content, cause = UNUSABLE[name]
    with pytest.raises(UnusableFile, match=cause):
        read_digits(write(tmp_path, content))


def test_a_damaged_zip(tmp_path):
    path = write(tmp_path, {"train.csv": CLEAN})
    whole = path.read_bytes()
    for damaged in whole[:-50], whole[:100] + bytes(50) + whole[150:]:
        path.write_bytes(damaged)
        with pytest.raises(UnusableFile, match=r"not a zip file|decompressing|CRC"):
            read_digits(path)


@pytest.mark.parametrize("content", [CLEAN, {"train.csv": CLEAN}], ids=["csv", "zip"])
def test_the_limit_on_size(tmp_path, monkeypatch, content):
    monkeypatch.setattr(digit_files, "MOST_BYTES", len(CLEAN) - 1)
    with pytest.raises(UnusableFile, match="holds more than"):
        read_digits(write(tmp_path, content))
