from pathlib import Path

import pytest

from sweep.core.errors import InputError
from sweep.readers import read_files
from sweep.readers.defaults import InputDefaults


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Reads text or bytes as a file named `in`, so that places are `in:LINE`."""
    monkeypatch.chdir(tmp_path)

    def read(content, name="in", **defaults):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_files([name], defaults=InputDefaults(**defaults))

    return read


@pytest.fixture
def problems(read):
    return lambda content, *name, **defaults: list(read(content, *name, **defaults).entries)


@pytest.fixture
def refusal(read):
    def refusal(content):
        with pytest.raises(InputError) as caught:
            read(content)
        return str(caught.value)

    return refusal
