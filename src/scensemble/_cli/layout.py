"""Works out how a table of counts is laid out, from its first lines."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

_SEPARATORS = "\t,;| "
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,'\xa0\u202f]*(e[-+]?\d+)?", re.IGNORECASE)
_MISSING = re.compile(r"n/?a|nan|null|-?inf|#.*|-", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([.,]\d{3})+")
_GENE_COLUMN = r"(gene|feature|ensembl|entrez)s?([ _.]?(gene|id|name|symbol)s?)*|symbol"
_NAME_COLUMN = re.compile(
    rf"|{_GENE_COLUMN}|(cell|barcode|sample)s?([ _.]?(id|name|barcode))?|id|name|index|unnamed: 0",
    re.IGNORECASE,
)
# Numbers that counting programs and people put beside the counts.
_NUMERIC_NOTE = re.compile(
    r"chr|start|end|(gene[ _.]?)?length|total|sum|batch|donor|class|label|cluster|cell[ _.]?type",
    re.IGNORECASE,
)
_GENE = re.compile(
    r"^(ENS[A-Z]*G|FBgn|WBGene|AT\dG|gene[ _.-]?|RP[LS]|ZNF|ZFP|SLC|TMEM|FAM|CCDC|LINC)\d"
    r"|^MT-[ACN]|^(ACTB|GAPDH|B2M|MALAT1|EEF1A1)$",
    re.IGNORECASE,
)
_CELL = re.compile(r"[ACGT]{10}|^(cell[ _.-]?|[SE]RR|GSM)\d", re.IGNORECASE)


class Layout(NamedTuple):
    """`names` has an entry for each column. `notes` are the columns that hold no expression."""

    separator: str
    decimal: str
    n_header_lines: int
    names: list[str]
    notes: list[int]
    row_names: int | None


def find_layout(lines: list[str], decimal: str | None) -> Layout:
    separator = max(_SEPARATORS, key=lambda mark: _count_numbers(lines[-10:], mark))
    reader = _reader(lines, separator)
    records = [(reader.line_num, _trimmed(fields)) for fields in reader]
    width = max((len(fields) for _, fields in records if _is_data(fields)), default=0)
    # A title or a comment fills only a few fields.
    full = [(line, fields) for line, fields in records if 2 * sum(map(bool, fields)) > width]
    if width < 2 or len(full) < 2:
        raise ValueError("It holds no table of numbers, with commas, tabs or semicolons between.")
    (header_line, names), (next_line, next_fields) = full[:2]
    if not _is_data(next_fields):
        raise ValueError(
            f"Lines {header_line} and {next_line} both look like a header. "
            "Keep one line of names, with the numbers directly below it."
        )
    if len(names) == width - 1 and names[0]:
        # R writes no name above the row names.
        names = ["", *names]
    if _is_data(names) and not _NAME_COLUMN.fullmatch(names[0]):
        raise ValueError(f"Line {header_line} holds numbers, where the column names should be.")

    rows = [fields for line, fields in records if line > header_line and any(fields)]
    # Separators at the end of a line make further columns, which must stay empty.
    n_columns = max(
        len(names), *(len(fields) for fields in _reader(lines[header_line:], separator))
    )
    names = names + [""] * (n_columns - len(names))
    columns = [[row[i] for row in rows if i < len(row) and row[i]] for i in range(n_columns)]
    text = [i for i, column in enumerate(columns) if _is_text(column)]
    named = [i for i, name in enumerate(names) if columns[i] and _NAME_COLUMN.fullmatch(name)]
    if unnamed := [i for i in named if i > 0 and not names[i] and i not in text]:
        raise ValueError(f"Column {unnamed[0] + 1} has numbers, but no name in line {header_line}.")
    other = [i for i, name in enumerate(names) if not name or _NUMERIC_NOTE.fullmatch(name)]
    notes = sorted({*text, *named, *other})
    # Text that is first, is called a name or never repeats; else numbers that are called a name.
    candidates = [i for i in text if i == 0 or i in named or len(set(columns[i])) == len(rows)]
    numbers = (value for i, column in enumerate(columns) if i not in notes for value in column)
    return Layout(
        separator,
        decimal or _find_decimal(numbers, separator),
        header_line,
        names,
        notes,
        next(iter(candidates + named), None),
    )


def find_gene_axis(rows: Sequence[str], columns: Sequence[str], corner: str) -> str:
    """From names that only genes or only cells have. The shape is no guide."""
    in_rows = _count(_GENE, rows) > 1 or 2 * _count(_CELL, columns) > len(columns)
    in_columns = _count(_GENE, columns) > 1 or 2 * _count(_CELL, rows) > len(rows)
    if in_rows != in_columns:
        return "rows" if in_rows else "columns"
    if not in_rows and re.fullmatch(_GENE_COLUMN, corner, re.IGNORECASE):
        return "rows"
    raise ValueError(
        f"Cannot tell whether the genes are its rows ({', '.join(rows[:3])}, ...) or its columns "
        f"({', '.join(columns[:3])}, ...). Pass --genes-in rows or --genes-in columns."
    )


def _find_decimal(values: Iterable[str], separator: str) -> str:
    marked = [v for v in values if ("," in v or "." in v) and _NUMBER.fullmatch(v)]
    if plain := next((v for v in marked if not _MAYBE_THOUSANDS.fullmatch(v)), None):
        return "," if plain.rfind(",") > plain.rfind(".") else "."
    if doubtful := [value for value in marked if "," in value or separator == ";"]:
        raise ValueError(
            f"{doubtful[0]} may be a fraction or a number with a thousands mark. "
            "Name the decimal mark: --decimal . or --decimal ,"
        )
    # Spreadsheets put semicolons between fields where the comma is the decimal mark.
    return "," if separator == ";" else "."


def _reader(lines: list[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _count_numbers(lines: list[str], separator: str) -> int:
    fields = (field.strip('" \r\n') for line in lines for field in line.split(separator))
    return sum(_NUMBER.fullmatch(field) is not None for field in fields)


def _count(pattern: re.Pattern[str], names: Iterable[str]) -> int:
    return sum(pattern.search(name) is not None for name in names)


def _trimmed(fields: list[str]) -> list[str]:
    fields = [field.strip() for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _is_data(fields: list[str]) -> bool:
    n_numbers = sum(_NUMBER.fullmatch(field) is not None for field in fields)
    return n_numbers > 0 and 2 * n_numbers >= sum(map(bool, fields))


def _is_text(column: list[str]) -> bool:
    """A cell whose counts are missing must be reported, and not be kept as annotation."""
    return not _is_data(column) and not all(
        _MISSING.fullmatch(value) or _NUMBER.fullmatch(value) for value in column
    )
