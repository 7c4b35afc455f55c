"""This module encodes one file of the journal, and reads whatever is sound of a damaged one.

An Arrow IPC file has its schema twice, before the rows and in its footer, and so has two copies
of the outcomes. The rows have a checksum, except in the files of version 0.1.
"""

import json
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa

from sweep.core.tables import TRIALS, conformed

_OUTCOMES, _CHECKSUM = b"outcomes", b"checksum"
_PLACEHOLDER = b"\x01" * 8  # as long as a checksum; JSON never holds this byte
_MAGIC_BYTES = 8  # after these, the file is an Arrow stream
_UNREADABLE = (pa.ArrowException, OSError, ValueError, EOFError)

Record = dict[str, Any]  # one outcome, with its device model and id


class Segment(NamedTuple):
    """A Segment holds one file's trials and outcomes. Either is None where it is damaged."""

    trials: pa.Table | None
    records: list[Record] | None


def _messages(data: pa.Buffer) -> list[pa.ipc.Message]:
    """Returns the schema's message and the rows', as far as they are whole."""
    messages = []
    with suppress(*_UNREADABLE):
        for message in pa.ipc.MessageReader.open_stream(data[_MAGIC_BYTES:]):
            messages.append(message)
    return messages


def _checksum(schema: pa.Schema, batches: list[pa.ipc.Message]) -> bytes:
    crc = zlib.crc32(" ".join(schema.names).encode())
    for message in batches:
        crc = zlib.crc32(message.body, zlib.crc32(message.metadata, crc))
    return b"%08x" % crc


def encode(trials: pa.Table, records: list[Record]) -> bytes:
    schema = trials.schema.with_metadata({_OUTCOMES: json.dumps(records), _CHECKSUM: _PLACEHOLDER})
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file(sink, schema, options=options) as writer:
        writer.write_table(trials)
    data = sink.getvalue()
    checksum = _checksum(schema, _messages(data)[1:])
    # The first and the last are the two schemas', whatever the rows between them hold.
    before, _, after = data.to_pybytes().replace(_PLACEHOLDER, checksum, 1).rpartition(_PLACEHOLDER)
    return bytes(before + checksum + after)


def _trials(
    messages: list[pa.ipc.Message], copies: list[Mapping[bytes, bytes]], batches: int | None
) -> pa.Table | None:
    with suppress(*_UNREADABLE, IndexError):
        schema, rows = pa.ipc.read_schema(messages[0]), messages[1:]
        stored = {each[_CHECKSUM] for each in copies if _CHECKSUM in each}
        is_whole = _checksum(schema, rows) in stored if stored else batches in (None, len(rows))
        if is_whole and list(schema)[: len(TRIALS)] == list(TRIALS)[: len(schema)]:
            table = pa.Table.from_batches(
                [pa.ipc.read_record_batch(m, schema) for m in rows], schema
            )
            table.validate(full=not stored)  # Arrow would follow a damaged offset anywhere
            return conformed(table.replace_schema_metadata(), TRIALS)
    return None


def decode(data: bytes) -> Segment:
    buffer = pa.py_buffer(data)
    messages, copies, batches, records = _messages(buffer), [], None, None
    with suppress(*_UNREADABLE, IndexError):
        copies.append(pa.ipc.read_schema(messages[0]).metadata or {})
    with suppress(*_UNREADABLE):
        footer = pa.ipc.open_file(buffer)
        batches = footer.num_record_batches
        copies.append(footer.schema.metadata or {})
    trials = _trials(messages, copies, batches)
    texts = [each.get(_OUTCOMES, b"") for each in copies]
    # Outcomes go with their trials, or a resume would not measure those again.
    if trials is not None and len(texts) == 2 and texts[0] == texts[1]:
        with suppress(ValueError):
            records = json.loads(texts[0])
    return Segment(trials, records)
