"""This module writes output files, and raises InputError where a path cannot be written."""

import json
import os
import shutil
import uuid
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from sweep.core.errors import InputError
from sweep.store import journal
from sweep.store.folder import OWN_FILES, holds_run


def _require_outside_run(path: Path) -> None:
    real = Path(os.path.realpath(path))
    in_journal = real.parent.name == journal.FOLDER
    folder = real.parents[1] if in_journal else real.parent
    if (in_journal or real.name in OWN_FILES) and holds_run(folder):
        raise InputError("-o", f"{path} is one of the files of the run in {folder}; choose another")


def _keep_old(path: Path, content: bytes) -> Path | None:
    """Copies a file that is about to change to a name that is free, and returns that."""
    if not path.is_file() or path.read_bytes() == content:
        return None
    names = (
        f"{path.name}.bak" if number == 1 else f"{path.name}.bak{number}" for number in count(1)
    )
    kept = next(each for each in map(path.with_name, names) if not os.path.lexists(each))
    return Path(shutil.copy2(path, kept))


def write_files(contents: Mapping[Path, bytes], keep_old: bool = True) -> list[str]:
    """Replaces no file until all are complete, since an application may be reading them.

    Returns a line for the user about each old file that it kept.
    """
    drafts: dict[Path, Path] = {}
    notices = []
    try:
        for path in contents:
            _require_outside_run(path)
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
                path.write_bytes(content)
                continue
            drafts[path] = Path(os.path.realpath(path)).with_name(f".sweep-{uuid.uuid4().hex}")
            drafts[path].write_bytes(content)
        for path, draft in drafts.items():
            if keep_old and (kept := _keep_old(path, contents[path])):
                notices.append(f"Replaced {path}; the old one is {kept}")
            draft.replace(os.path.realpath(path))
    except OSError as error:
        raise InputError(
            str(path), f"cannot be written ({error.strerror}); choose another -o"
        ) from error
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()
    return notices


def write_file(path: Path, content: bytes) -> None:
    """Writes a file that can always be made again, and so keeps no old one."""
    write_files({path: content}, keep_old=False)


def json_bytes(value: object) -> bytes:
    return f"{json.dumps(value, indent=1)}\n".encode()
