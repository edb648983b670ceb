"""Turns a case's files into parts of a message."""

import base64
from pathlib import Path
from typing import Any

from pytest_agenteval.errors import short_path

_IMAGES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}


def with_files(text: str, files: list[Path]) -> list[dict[str, Any]]:
    return [*([{"type": "text", "text": text}] if text else []), *map(part_for, files)]


def part_for(path: Path) -> dict[str, Any]:
    """Raises ValueError for a file that models do not take."""
    suffix = path.suffix.lower()
    if suffix in _IMAGES:
        return {"type": "image_url", "image_url": {"url": _data_url(f"image/{_IMAGES[suffix]}", path)}}
    if suffix == ".pdf":
        return {
            "type": "file",
            "file": {"filename": path.name, "file_data": _data_url("application/pdf", path)},
        }
    try:
        return {"type": "text", "text": f"File {path.name}:\n{path.read_text(encoding='utf-8-sig')}"}
    except UnicodeDecodeError:
        raise ValueError(
            f"{short_path(path)} cannot be attached; convert it to PNG, JPEG, GIF, WebP, PDF or UTF-8 text"
        ) from None


def _data_url(media_type: str, path: Path) -> str:
    return f"data:{media_type};base64,{base64.b64encode(path.read_bytes()).decode()}"
