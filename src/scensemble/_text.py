"""Text files, plain or gzipped."""

import gzip
from pathlib import Path
from typing import TextIO

# UTF-8, with or without the mark that Excel puts first.
DEFAULT_ENCODING = "utf-8-sig"


def open_text(path: Path, encoding: str = DEFAULT_ENCODING) -> TextIO:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding=encoding)  # type: ignore[return-value]
