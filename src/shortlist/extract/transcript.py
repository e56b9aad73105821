"""The inputs and outputs of a REPL, and the JSON Lines file in which a live REPL saves them."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from shortlist.model.errors import ShortlistError

FORMAT = "shortlist-transcript"
# The keys of the saved format that differ from the field names of TranscriptEntry.
_KEY_BY_FIELD = {
    "is_cell": "cell",
    "has_output": "seen",
    "is_setup": "given",
    "ignores_stdout": "quiet",
    "skip_reason": "skip",
}
_FIELD_BY_KEY = {key: field_name for field_name, key in _KEY_BY_FIELD.items()}


@dataclass(frozen=True)
class TranscriptEntry:
    """One input. If a paste does not separate the value from stdout, ``printed`` has both."""

    source: str
    line: int = 0
    printed: str = ""
    value: str | None = None
    error: str | None = None  # The name of the exception class.
    message: str = ""
    time: float | None = None
    label: str | None = None  # How later inputs refer to the value: the 3 of Out[3] or $3.
    is_cell: bool = False  # Only the last expression is displayed, as in IPython.
    has_output: bool = True  # False if the output was not saved, as in a cleared notebook.
    is_setup: bool = False  # Not typed at this prompt: it is run, but never asserted.
    ignores_stdout: bool = False  # What it prints is debugging output, which is not asserted.
    skip_reason: str | None = None  # Why it cannot be part of a test.
    unit: str = "line"  # What ``line`` counts.

    @property
    def location(self) -> str:
        return f"{self.unit} {self.line}"

    @property
    def output(self) -> str:
        return self.printed if self.value is None else f"{self.printed}\n{self.value}"


@dataclass(frozen=True)
class OriginTest:
    """The existing test on whose final state a REPL was opened."""

    test: str
    fixtures: list[str] = field(default_factory=list)  # Names that the test framework supplies.
    support: list[str] = field(default_factory=list)  # Code from the test's file that they need.


@dataclass(frozen=True)
class Transcript:
    language: str
    entries: list[TranscriptEntry]
    origin: OriginTest | None = None


_ENTRY_DEFAULTS = vars(TranscriptEntry(""))


def append_record(path: Path, record: dict[str, Any]) -> None:
    """Append ``record`` to ``path`` and close the file, so that a later crash loses nothing."""
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(record) + "\n")


def append_entry(path: Path, entry: TranscriptEntry) -> None:
    """Append ``entry`` to ``path``, omitting the fields that have their default values."""
    record = {
        _KEY_BY_FIELD.get(name, name): value
        for name, value in vars(entry).items()
        if value != _ENTRY_DEFAULTS[name] or name == "source"
    }
    append_record(path, record)


def decode_entry(record: dict[str, Any]) -> TranscriptEntry:
    """Return the entry that ``record`` encodes. Raise TypeError for an invalid key or value."""
    entry = TranscriptEntry(**{_FIELD_BY_KEY.get(key, key): value for key, value in record.items()})
    texts = (entry.source, entry.printed, entry.message, entry.value or "", entry.error or "")
    has_valid_time = isinstance(entry.time or 0, int | float)
    if not has_valid_time or not all(isinstance(text, str) for text in texts):
        raise TypeError(entry)
    return entry


def is_saved_transcript(text: str) -> bool:
    """Return True if ``text`` starts with the header of the saved format."""
    return text.lstrip().startswith(f'{{"format": "{FORMAT}"')


def parse_saved_transcript(text: str) -> Transcript:
    """Return the transcript saved as ``text``, ignoring a last line that a crash truncated."""
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    language, origin, entries = "", None, []
    for number, line in lines:
        try:
            record = json.loads(line)
            if "format" in record:
                language = record["language"]
            elif "origin" in record:
                origin = OriginTest(**record["origin"])
            else:
                entries.append(decode_entry({**record, "line": number}))
        except (ValueError, TypeError, KeyError) as error:
            if number != lines[-1][0] or text.endswith("\n"):
                raise ShortlistError(
                    f"line {number} of the saved transcript is not a valid record: fix or remove it"
                ) from error
    return Transcript(language, entries, origin)
