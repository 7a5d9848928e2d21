"""Results that do not depend on this project's code, kept between runs."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from codec.support.files import write_atomically

FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shapley-codec" / "benchmarks"


def cached(compute: Callable[[], bytes], *key: bytes | str) -> bytes:
    """What `compute` gives, or gave before. The `key` must hold all that the result depends on."""
    digest = hashlib.sha256()
    for part in key:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    path = FOLDER / digest.hexdigest()
    if not path.exists():
        write_atomically(path, compute(), overwrite=True)
    return path.read_bytes()
