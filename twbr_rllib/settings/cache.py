"""Where datasets and priors are cached, and how an entry is named."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import platformdirs
from pydantic_core import to_jsonable_python


def default_cache_dir() -> Path:
    return Path(os.environ.get("TWBR_CACHE_DIR") or platformdirs.user_cache_dir("twbr")).absolute()


def content_key(*parts: Any) -> str:
    """A short hash of settings, dataclasses and plain values, whatever the order of their keys."""
    return hashlib.sha256(json.dumps(to_jsonable_python(parts), sort_keys=True).encode()).hexdigest()[:16]
