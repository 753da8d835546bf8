"""Reads the JSON and TOML files that users hand in, and writes JSON."""

import json
import math
import tempfile
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from graveslai.models import checks
from graveslai.models.checks import InputError

MAX_BYTES = 2**30


class FileError(InputError):
    """Bad input whose message starts with the name of its file."""


@contextmanager
def named(path: Path) -> Iterator[None]:
    """Put the file's name before every complaint about it."""
    try:
        yield
    except FileError:
        raise
    except InputError as error:
        raise FileError(str(path), str(error)) from None
    except OSError as error:
        raise FileError(str(path), error.strerror or str(error)) from None
    except UnicodeDecodeError:
        raise FileError(str(path), "is not UTF-8 text; save it as UTF-8") from None


def text(path: Path) -> str:
    """The contents of a UTF-8 file."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise InputError(
            "", f"has {size:,} bytes, and the limit is {MAX_BYTES:,}; pass arrays in Python instead"
        )
    return path.read_text(encoding="utf-8-sig")


def read(path: Path) -> Any:
    """The contents of a TOML file if the name ends in ``.toml``, and of a JSON file otherwise."""
    is_toml = path.suffix.lower() == ".toml"
    try:
        return (
            tomllib.loads(text(path))
            if is_toml
            else json.loads(text(path), object_pairs_hook=_without_repeats)
        )
    except (json.JSONDecodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError("", f"is not valid {'TOML' if is_toml else 'JSON'}: {error}") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` once it is whole, so a failure loses nothing."""
    with named(path), tempfile.TemporaryDirectory(dir=path.parent, prefix=".graveslai-") as folder:
        yield Path(folder, path.name)
        Path(folder, path.name).replace(path)


def plain(value: Any) -> Any:
    """`value` as JSON's own types, with infinity as the string ``"inf"``."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if np.isfinite(value).all() else plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise InputError(checks.shown(key), "is given twice")
        result[key] = value
    return result
