"""This module packs the data of report.html. assets/unpack.js is its inverse."""

import base64
import gzip
import json

import numpy as np

from sweep.analysis.failures import Column
from sweep.core.tables import Row


def compressed(data: bytes) -> str:
    """Returns the bytes gzipped, in base64."""
    return base64.b64encode(gzip.compress(data, 5, mtime=0)).decode()


def packed(data: object) -> str:
    """Returns gzipped JSON in base64, which holds no markup whatever the users' files held."""
    return compressed(json.dumps(data, separators=(",", ":"), allow_nan=False).encode())


def packed_column(column: Column) -> Row:
    """Returns a column whose codes are packed as bytes, which is far smaller than JSON."""
    width = max(1, (len(column.values).bit_length() + 7) // 8)
    # All the lowest bytes come first, then the next: similar bytes compress better side by side.
    by_significance = column.codes.astype("<u4").view(np.uint8).reshape(-1, 4).T[:width]
    return {
        "values": column.values,
        "width": width,
        "codes": compressed(by_significance.tobytes()),
    }
