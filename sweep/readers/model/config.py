"""This module gives checked access to the values of a model's config.json."""

import json
from typing import Any

from sweep.core.errors import InputError
from sweep.core.values import Value


class ModelConfig:
    """A ModelConfig is one JSON object of the file. A key whose value is null counts as absent."""

    def __init__(self, values: Any, file: str, path: str = "") -> None:
        if not isinstance(values, dict):
            raise InputError(
                file, f"{path.rstrip('.') or 'it'} is no JSON object; restore the file"
            )
        self.file, self._path = file, path
        self.values = {key: value for key, value in values.items() if value is not None}

    @classmethod
    def parse(cls, text: str, file: str) -> "ModelConfig":
        try:
            return cls(json.loads(text), file)
        except (ValueError, RecursionError) as error:
            place, why = f"{file}:{getattr(error, 'lineno', 1)}", getattr(error, "msg", error)
            raise InputError(place, f"is not JSON ({why}); restore the model's file") from error

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def child(self, key: str) -> "ModelConfig":
        return ModelConfig(self.values.get(key, {}), self.file, f"{self._path}{key}.")

    def text(self, *keys: str) -> str:
        return next((str(self.values[key]) for key in keys if key in self), "")

    def items(self, key: str) -> list[Any]:
        if not isinstance(found := self.values.get(key, []), list):
            raise InputError(self.file, f"{self._path}{key} is no list; write it in brackets")
        return found

    def size(self, *keys: str, default: int | None = None, least: int = 1) -> int:
        """Returns the number under the first of these keys that is present."""
        for key in filter(self.__contains__, keys):
            return Value(str(self.values[key]), self._path + key, self.file).integer(least)
        if default is None:
            raise InputError(
                self.file,
                f"has no {self._path}{keys[0]}; add it, with the default of the model's class",
            )
        return default
