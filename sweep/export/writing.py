"""This module writes output files, and raises InputError where a path cannot be written."""

import json
import os
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from sweep.core.errors import InputError


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Replaces no file until all are complete, since an application may be reading them."""
    drafts: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
                path.write_bytes(content)
                continue
            drafts[path] = Path(os.path.realpath(path)).with_name(f".sweep-{uuid.uuid4().hex}")
            drafts[path].write_bytes(content)
        for path, draft in drafts.items():
            draft.replace(os.path.realpath(path))
    except OSError as error:
        raise InputError(
            str(path), f"cannot be written ({error.strerror}); choose another -o"
        ) from error
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def write_file(path: Path, content: bytes) -> None:
    write_files({path: content})


def write_json(path: Path, value: object) -> None:
    write_file(path, f"{json.dumps(value, indent=1)}\n".encode())
