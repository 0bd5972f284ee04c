"""Writes the command line's results."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

# A spreadsheet runs text that starts so, unless the text is only a number.
_FORMULA = re.compile(r"(?![-+]\d+(\.\d+)?$)[-+=@\t\r]")


def check_destinations(paths: Mapping[str, Path], inputs: list[Path], force: bool) -> None:
    """Before any work, so that a long run does not end in a refusal. `paths` is by option."""
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise ValueError(f"Two of {', '.join(paths)} name the same file.")
    for option, path in paths.items():
        if path.is_dir():
            raise ValueError(f"{option}: {path} is a folder. Name a file.")
        if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise ValueError(f"{option}: there is no folder {path.parent} that can be written to.")
        # Only the .h5ad keeps all that the input held.
        if option != "--output" and path.resolve() in [file.resolve() for file in inputs]:
            raise ValueError(f"{option}: {path} is an input.")
        if path.exists() and not force:
            raise ValueError(f"{option}: {path} exists. Pass --force to replace it.")


def write_table(table: pd.DataFrame, path: Path) -> None:
    """With tabs if the name says .tsv, and gzipped if it says .gz."""
    table = table.rename(columns=_as_text)
    for name in table.columns[[dtype.kind == "O" for dtype in table.dtypes]]:
        table[name] = table[name].astype(object).map(_as_text, na_action="ignore")
    is_tabbed = path.name.lower().removesuffix(".gz").endswith((".tsv", ".tab", ".txt"))
    table.to_csv(path, sep="\t" if is_tabbed else ",", index=False, float_format="%.6g")


def _as_text(name: object) -> str:
    return f"'{name}" if _FORMULA.match(str(name)) else str(name)
