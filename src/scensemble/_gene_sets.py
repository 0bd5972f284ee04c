"""Gene sets in the forms that users have them, and how well their names fit the data."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from ._logging import logger
from ._text import open_text

Library: TypeAlias = str | PathLike[str] | pd.DataFrame | Mapping[str, Iterable[str]]
GeneSets: TypeAlias = Library | Sequence[Library] | Mapping[str, Library]
Terms: TypeAlias = dict[str, set[str]]

_UNNAMED_SOURCE = "gene_sets"
_TERM_AND_GENE_COLUMNS = [("source", "target"), ("geneset", "genesymbol"), ("term", "gene")]
_POOR_MATCH = 0.1
_IDENTIFIERS = {"Ensembl ids": r"ENS[A-Z]*G\d+(\.\d+)?", "Entrez ids": r"\d+"}


def read_gene_sets(gene_sets: Any, tested: Iterable[str], ignore_case: bool) -> dict[str, Terms]:
    """Source name to term to genes, from any form of `GeneSets`, if they fit the tested genes."""
    if isinstance(gene_sets, Mapping) and all(map(_is_library, gene_sets.values())):
        named = [(str(name), library) for name, library in gene_sets.items()]
    elif _is_library(gene_sets):
        named = [(_source_name(gene_sets, _UNNAMED_SOURCE), gene_sets)]
    else:
        named = [
            (_source_name(library, f"{_UNNAMED_SOURCE}_{number}"), library)
            for number, library in enumerate(gene_sets, 1)
        ]
    if not named:
        raise ValueError("`gene_sets` is empty.")
    if len(dict(named)) < len(named):
        raise ValueError("Two gene set files have one name. Pass a dict of source name to file.")
    sources = {name: _read_library(library, name, ignore_case) for name, library in named}
    genes = {spelling(gene, ignore_case) for gene in tested}
    for source, terms in sources.items():
        _check_names_match(source, terms, genes)
    return sources


def spelling(gene: object, ignore_case: bool) -> str:
    """The form in which names are matched."""
    name = str(gene).strip()
    return name.upper() if ignore_case else name


def _check_names_match(source: str, terms: Terms, tested: Collection[str]) -> None:
    """Stop where the names cannot match, and warn where few do for no plain reason."""
    listed = set().union(*terms.values())
    n_shared = len(listed.intersection(tested))
    n_shared_in_any_case = len({g.upper() for g in listed} & {g.upper() for g in tested})
    finding = (
        f"Only {n_shared} of the {len(listed)} genes in {source!r} (such as {_examples(listed)}) "
        f"are among the {len(tested)} tested genes (such as {_examples(tested)})."
    )
    if n_shared_in_any_case > 2 * n_shared:
        raise ValueError(
            f"{finding} They differ in letter case, as mouse and human symbols do. Use gene sets "
            f"for your species, or ignore_case=True, which matches {n_shared_in_any_case}."
        )
    if n_shared >= _POOR_MATCH * min(len(listed), len(tested)):
        return
    ours, theirs = _kind_of_names(tested), _kind_of_names(listed)
    if ours != theirs:
        raise ValueError(
            f"{finding} The markers are named by {ours}, and the sets by {theirs}. Give "
            f"tl.markers a .var column of {theirs} as `gene_symbols`, or use sets of {ours}."
        )
    problem = f"{finding} The sets may be for another species or tissue."
    if n_shared == 0:
        raise ValueError(problem)
    logger.warning(problem)


def _is_library(value: object) -> bool:
    return isinstance(value, str | PathLike | pd.DataFrame | Mapping)


def _source_name(library: object, otherwise: str) -> str:
    if isinstance(library, str | PathLike):
        return Path(Path(library).name.removesuffix(".gz")).stem
    return otherwise


def _read_library(library: Any, source: str, ignore_case: bool) -> Terms:
    if isinstance(library, str | PathLike):
        pairs = _read_gmt(Path(library))
    elif isinstance(library, pd.DataFrame):
        pairs = _read_long_table(library)
    elif isinstance(library, Mapping):
        pairs = library.items()
    else:
        raise TypeError(
            "Gene sets are a GMT file, a dict of term to genes, or a data frame, "
            f"not a {type(library).__name__}."
        )
    terms: Terms = {}
    for term, genes in pairs:
        listed = [genes] if isinstance(genes, str) else genes
        names = {spelling(gene, ignore_case) for gene in listed if not pd.isna(gene)} - {""}
        terms.setdefault(str(term), set()).update(names)
    if not any(terms.values()):
        raise ValueError(
            f"{source!r} holds no gene set. Each line of a GMT file has a term, a description and "
            "then genes, with tabs between. Pass any other table as a data frame."
        )
    return terms


def _read_gmt(path: Path) -> Iterable[tuple[Any, Any]]:
    if not path.is_file():
        raise FileNotFoundError(
            f"There is no GMT file {str(path)!r}. Gene sets are never downloaded, and in a dict "
            "the genes of a term go in a list."
        )
    with open_text(path) as lines:
        for line in lines:
            fields = [field.strip().strip('"') for field in line.split("\t")]
            if len(fields) > 2 and fields[0]:
                # Enrichr writes a weight after each gene, as in "CD19,1.0".
                yield fields[0], [gene.partition(",")[0] for gene in fields[2:]]


def _read_long_table(table: pd.DataFrame) -> Iterable[tuple[Any, Any]]:
    columns = {str(name).strip().lower(): name for name in table.columns}
    # A table of terms and genes may have a "source" column too, so look for whole pairs.
    for term, gene in _TERM_AND_GENE_COLUMNS:
        if term in columns and gene in columns:
            return table.groupby(columns[term], observed=True, sort=False)[columns[gene]]
    raise ValueError(
        "A table of gene sets needs the columns 'source' (the term) and 'target' (the gene), as "
        f"in decoupler, or 'term' and 'gene'. This one has {list(table.columns)}."
    )


def _kind_of_names(names: Collection[str]) -> str:
    for kind, pattern in _IDENTIFIERS.items():
        found = [match for name in names if (match := re.fullmatch(pattern, name))]
        if 2 * len(found) > len(names):
            return f"{kind} with versions" if "." in found[0].string else kind
    return "symbols"


def _examples(names: Collection[str]) -> str:
    ordered = sorted(names)
    return ", ".join(ordered[len(ordered) // 2 :][:2])
