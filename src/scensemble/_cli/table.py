"""Reads a CSV or TSV table of counts."""

import re
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._logging import logger
from .._text import open_text
from .layout import Layout, find_gene_axis, find_layout

_LINES_FOR_LAYOUT = 40
_VALUES_AT_ONCE = 2**24
_TOTALS_ROW = re.compile(r"(grand )?totals?:?|sum", re.IGNORECASE)


def read_table(path: Path, genes_in: str | None, decimal: str | None, encoding: str) -> AnnData:
    """Columns of text, such as a gene's description or a cell's donor, are kept as annotation."""
    with open_text(path, encoding) as stream:
        layout = find_layout(list(islice(stream, _LINES_FOR_LAYOUT)), decimal)
        stream.seek(0)
        matrix, notes = _read_rows(stream, layout, has_thousands=decimal is not None)
    corner = "" if layout.row_names is None else layout.names[layout.row_names]
    columns = pd.DataFrame(index=np.delete(np.array(layout.names, object), layout.notes))
    if len(notes.columns):
        logger.info("Keeping as annotation, not as expression: %s.", ", ".join(notes.columns))
    genes_in = genes_in or find_gene_axis(list(notes.index), list(columns.index), corner)
    logger.info("The genes are in the %s of %s.", genes_in, path.name)
    if genes_in == "rows":
        return AnnData(matrix.T.tocsr(), obs=columns, var=notes)
    return AnnData(matrix, obs=notes, var=columns)


def _read_rows(
    stream: TextIO, layout: Layout, has_thousands: bool
) -> tuple[sparse.csr_matrix, pd.DataFrame]:
    """A few rows at a time, so that only the sparse matrix is ever whole in memory."""
    for _ in range(layout.n_header_lines):
        stream.readline()
    chunks = pd.read_csv(
        stream,
        sep=layout.separator,
        names=range(len(layout.names)),
        dtype=dict.fromkeys(layout.notes, str),
        decimal=layout.decimal,
        thousands={".": ",", ",": "."}[layout.decimal] if has_thousands else None,
        skipinitialspace=True,
        # "NA" and "nan" are also names of genes.
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
        chunksize=max(1, _VALUES_AT_ONCE // len(layout.names)),
    )
    blocks, notes = [], []
    for chunk in chunks:
        if not isinstance(chunk.index, pd.RangeIndex):
            raise ValueError("A row has more fields than the header has names.")
        chunk = _name_rows(chunk.dropna(how="all"), layout)
        blocks.append(_as_numbers(chunk.drop(columns=layout.notes), layout))
        notes.append(chunk[layout.notes])
    return sparse.vstack(blocks, format="csr"), _as_annotation(pd.concat(notes), layout)


def _name_rows(chunk: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    names = chunk.index if layout.row_names is None else chunk[layout.row_names].fillna("")
    chunk.index = [str(name).strip() for name in names]
    is_total = np.array([_TOTALS_ROW.fullmatch(name) is not None for name in chunk.index], bool)
    if is_total.any():
        logger.warning("Leaving out the row of totals, %r.", chunk.index[is_total][0])
        return chunk[~is_total]
    return chunk


def _as_numbers(chunk: pd.DataFrame, layout: Layout) -> sparse.csr_matrix:
    unread = [column for column, dtype in chunk.dtypes.items() if dtype.kind not in "iuf"]
    numbers = chunk.copy(deep=False)
    for column in unread:
        text = chunk[column].astype(str)
        if layout.decimal == ",":
            text = text.str.translate(str.maketrans(",.", ".,"))
        numbers[column] = pd.to_numeric(text, errors="coerce")
    values = numbers.to_numpy(np.float32)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        found = chunk.iat[row, column]
        place = f"Row {chunk.index[row]!r}, column {layout.names[chunk.columns[column]]!r}"
        if pd.isna(found):
            raise ValueError(f"{place} is empty. A gene that was not detected needs a 0.")
        has_marks = re.fullmatch(r"[\d.,]+", str(found))
        advice = " If it has thousands marks, name the decimal mark with --decimal." * bool(
            has_marks
        )
        raise ValueError(f"{place} holds {str(found)!r}, which is not a plain number.{advice}")
    return sparse.csr_matrix(values)


def _as_annotation(notes: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    annotation = pd.DataFrame(index=notes.index)
    for column in notes.dropna(axis=1, how="all").columns.difference([layout.row_names]):
        # HDF5 reads a slash as a group.
        name = layout.names[column].replace("/", "_") or f"column_{column + 1}"
        values = notes[column].str.strip()
        numbers = pd.to_numeric(values, errors="coerce")
        is_numeric = numbers.notna().sum() == values.notna().sum()
        annotation[name] = numbers.to_numpy() if is_numeric else pd.Categorical(values)
    return annotation
