"""This module replaces what a server's launchers ask of PyTorch, of the GPU and of its logger."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from sweep.core.tensor import ELEMENT_TYPES, ElementType, Tensor
from sweep.jit.recording import current


def _empty(*shape: Any, dtype: ElementType, **_: Any) -> Tensor:
    recording = current()
    assert recording
    return recording.empty(shape[0] if isinstance(shape[0], Sequence) else shape, dtype)


@dataclass(frozen=True, eq=False)
class ServerTensor(Tensor):
    """A ServerTensor is a Tensor from which a launcher may make others."""

    scales: Tensor | None = None  # of tokens that are in fp8 already

    def new_empty(self, shape: Sequence[int], dtype: ElementType | None = None) -> Tensor:
        return _empty(shape, dtype=dtype or self.dtype)


def for_server(tensor: Tensor, scales: Tensor | None = None) -> Tensor:
    return ServerTensor(**vars(tensor), scales=scales)


def constant(value: Any) -> Callable[..., Any]:
    return lambda *args, **keywords: value


class _Logger:
    """A _Logger sends a server's messages, whatever their level, to our debug log."""

    def __getattr__(self, level: str) -> Callable[..., None]:
        return lambda message, *args, **_: logging.getLogger(__name__).debug(message, *args)


TORCH = SimpleNamespace(
    **ELEMENT_TYPES,
    float=ELEMENT_TYPES["float32"],
    half=ELEMENT_TYPES["float16"],
    int=ELEMENT_TYPES["int32"],
    Tensor=Tensor,
    dtype=ElementType,
    empty=_empty,
    _dynamo=SimpleNamespace(is_compiling=constant(False)),
    compiler=SimpleNamespace(is_compiling=constant(False)),
)
# vLLM imports a third party's `regex` as `re`.
COMMON = {"torch": TORCH, "re": re, "logger": _Logger(), "_LOGGER": _Logger()}
