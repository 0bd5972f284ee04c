"""Reads the files that the command line is given."""

import csv
import re
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData

from .._logging import logger
from .._text import DEFAULT_ENCODING, open_text
from .._types import Array
from .table import read_table

_TABLES = (".csv", ".tsv", ".txt", ".tab")
_MATRIX = re.compile(r"(.*)matrix\.mtx(\.gz)?")
_FEATURE_COLUMNS = ["gene_ids", "symbols", "feature_types"]


def read_input(
    path: Path,
    genes_in: str | None = None,
    decimal: str | None = None,
    encoding: str = DEFAULT_ENCODING,
) -> AnnData:
    """All that the file holds, antibody counts too."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    name = path.name.lower()
    try:
        if name.removesuffix(".gz").endswith(_TABLES):
            return read_table(path, genes_in, decimal, encoding)
        if name.endswith(".h5ad"):
            return anndata.read_h5ad(path)
        if name.endswith(".zarr"):
            return anndata.read_zarr(path)
        if name.endswith(".h5"):
            import scanpy as sc

            # Scanpy 1.13 moved its readers.
            return getattr(sc, "io", sc).read_10x_h5(path, gex_only=False)
        if path.is_dir() or _MATRIX.fullmatch(path.name):
            return _read_mtx(path)
    except UnicodeError as error:
        raise ValueError(
            f"Cannot read {path}. It is not {encoding.removesuffix('-sig')} text. "
            "Save it as UTF-8, or pass --encoding, such as cp1252 or utf-16."
        ) from error
    except (csv.Error, EOFError, LookupError, OSError, TypeError, ValueError) as error:
        raise ValueError(f"Cannot read {path}. {error}") from error
    raise ValueError(
        f"Cannot read {path}. The formats are .h5ad, .zarr, 10x .h5, a 10x folder with "
        f"matrix.mtx, and {', '.join(_TABLES)}, which may be gzipped."
    )


def genes_not_listed(path: Path, genes: pd.DataFrame) -> Array:
    """A mask without the genes in the file. It may name them by any column, in any letter case."""
    with open_text(path) as lines:
        words = [re.split(r"[\s,;]+", line.partition("#")[0]) for line in lines]
    listed = {word.strip("\"'").upper() for line in words for word in line} - {""}
    spellings = [genes.index, *(column for _, column in genes.items() if column.dtype.kind == "O")]
    is_listed = np.any(
        [pd.Index(n).astype(str).str.upper().isin(listed) for n in spellings], axis=0
    )
    if not is_listed.any():
        raise ValueError(
            f"None of the {len(listed)} names in {path} is a gene of the input, "
            f"whose genes are named like {', '.join(map(str, genes.index[:3]))}."
        )
    logger.info("Excluding %d genes; %s lists %d names.", is_listed.sum(), path.name, len(listed))
    return ~is_listed


def _read_mtx(path: Path) -> AnnData:
    """Scanpy 1.11 cannot read the uncompressed folders of STARsolo, so this reads the parts."""
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    matrices = {match[1]: file for file in files if (match := _MATRIX.fullmatch(file.name))}
    if not matrices:
        raise ValueError("The folder has no matrix.mtx or matrix.mtx.gz.")
    if len(matrices) > 1:
        raise ValueError(f"Name one of its matrices: {[m.name for m in matrices.values()]}.")
    ((prefix, matrix),) = matrices.items()

    def read_names(*kinds: str) -> pd.DataFrame:
        names = [f"{prefix}{kind}.tsv{packing}" for kind in kinds for packing in (".gz", "")]
        for file in filter(Path.exists, map(matrix.with_name, names)):
            return pd.read_csv(file, sep="\t", header=None, dtype=str, keep_default_na=False)
        raise ValueError(f"There is no {names[1]} beside {matrix.name}.")

    features, barcodes = read_names("features", "genes"), read_names("barcodes")
    counts = anndata.io.read_mtx(matrix).X
    if counts.shape != (len(features), len(barcodes)):
        raise ValueError(
            f"The matrix has the shape {counts.shape}, but there are {len(features)} genes "
            f"and {len(barcodes)} barcodes."
        )
    var = features.rename(columns=dict(enumerate(_FEATURE_COLUMNS))).rename(columns=str)
    var.index = var.pop("symbols" if "symbols" in var else "gene_ids").to_numpy()
    return AnnData(counts.T.tocsr(), obs=pd.DataFrame(index=barcodes[0].to_numpy()), var=var)
