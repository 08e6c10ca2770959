"""Encodes values as JSON for the engine."""

import json
import os
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from ._errors import BadInput

Json = dict[str, Any]
Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]
Duration = float | timedelta


def encode_json(value: object) -> str:
    try:
        text = json.dumps(value, allow_nan=False, ensure_ascii=False, default=to_jsonable)
        return text.encode(errors="replace").decode()
    except (TypeError, ValueError) as error:
        raise BadInput(str(error)) from None


def to_jsonable(value: object) -> object:
    match value:
        case os.PathLike():
            return os.fspath(value)
        case datetime():
            return value.astimezone().isoformat()
        case timedelta():
            return value.total_seconds()
        case _ if hasattr(value, "__dataclass_fields__"):
            return stringify_large_integers(vars(value))
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value)


def stringify_large_integers(value: object) -> object:
    """Converts integers beyond 64 bits to strings, which the engine parses exactly."""
    match value:
        case int() if not -(2**63) <= value < 2**64:
            return str(value)
        case list() | tuple():
            return list(map(stringify_large_integers, value))
        case dict():
            return {key: stringify_large_integers(item) for key, item in value.items()}
    return value


def to_path_list(paths: Paths) -> list[Path]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def to_seconds(duration: Duration) -> float:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not isinstance(seconds, int | float) or seconds <= 0:
        raise BadInput(f"`timeout` must be a positive number or a timedelta, not {duration!r}")
    return seconds
