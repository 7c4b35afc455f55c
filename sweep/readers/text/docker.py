"""This module unwraps the JSON lines in which Docker stores a container's output."""

import json

_KEY = '"log":'
_SPLIT_BYTES = 16 * 1024  # Docker stores a longer line as several records


class DockerRecords:
    """DockerRecords replaces each record of one input by its text, and keeps the line numbers."""

    def __init__(self) -> None:
        self.broken_lines: list[int] = []  # records that are not valid JSON
        self._begun: dict[str, str] = {}  # the parts of a long line so far, by stream

    def unwrap(self, block: str, first_line: int) -> str:
        """Returns a block of whole lines with its records unwrapped. Other lines are kept."""
        if '"' not in block or _KEY not in block:  # the first test is the quicker
            return block
        lines = block.split("\n")
        for index, line in enumerate(lines):
            if _KEY in line and line.lstrip().startswith(('{"', _KEY)):
                try:
                    lines[index] = self._text_of(line)
                except (ValueError, RecursionError):
                    self.broken_lines.append(first_line + index)
                    lines[index] = ""
        if lines[-1] != block[block.rfind("\n") + 1 :]:
            lines.append("")  # the record was checked, so it needs no line end
        # JSON can spell half a surrogate pair, which could not be printed.
        return "\n".join(lines).encode(errors="replace").decode()

    def _text_of(self, line: str) -> str:
        written = line.strip().removesuffix(",")
        # `jq` gives each key a line of its own.
        record = json.loads(written if written.startswith("{") else f"{{{written}}}")
        if not isinstance(text := record.get("log"), str):
            return line
        stream = str(record.get("stream"))
        begun = self._begun.pop(stream, "")
        if not text.endswith("\n") and len(text.encode(errors="replace")) >= _SPLIT_BYTES:
            self._begun[stream] = begun + text
            return ""
        return (begun + text).rstrip("\r\n").replace("\r", " ")
