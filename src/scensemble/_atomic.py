"""Files that appear whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a draft of the same name, which becomes `path` if the block ends without an error."""
    # A folder beside the target keeps the rename on one file system, and the usual permissions.
    with TemporaryDirectory(prefix=".scensemble-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        draft.replace(path)
