"""Save a live REPL's transcript, and extract its tests after each burst and on exit."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

from shortlist.extract import transcript
from shortlist.extract.model import ExtractionOptions
from shortlist.extract.output_files import ensure_writable, find_unused_path, find_write_conflict
from shortlist.extract.transcript import OriginTest, TranscriptEntry

# For each language, the directory and the name of the default output file.
_DEFAULT_OUTPUTS = {
    "python": ("tests", "test_repl.py"),
    "ruby": ("spec", "repl_spec.rb"),
    "java": ("src/test/java", "ReplTest.java"),
}


def print_to_terminal(text: str) -> None:
    """Print ``text`` to the original standard error, which a REPL or pytest may have replaced."""
    print(text, file=sys.__stderr__, flush=True)


class ReplSession:
    """A recorder appends to ``transcript_path``, and a thread extracts tests when that pauses."""

    def __init__(
        self, language: str, options: ExtractionOptions, origin_test_id: str | None = None
    ) -> None:
        self.options = options
        self._environment = dict(os.environ)
        directory = options.project_root / ".shortlist" / "transcripts"
        directory.mkdir(parents=True, exist_ok=True)
        (directory / ".gitignore").write_text("*\n", encoding="utf-8")
        self.output_path = options.project_root / (
            options.output_path
            or _get_default_output(language, options.project_root, origin_test_id)
        )
        ensure_writable(self.output_path)
        resumed_path = None if origin_test_id else _find_resumable(directory, self.output_path)
        if resumed_path is None:
            self.output_path = find_unused_path(self.output_path)
        self.transcript_path = resumed_path or self._create_transcript(directory, language)
        self._extracted_size = self.transcript_path.stat().st_size
        self._owner_pid = os.getpid()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._deferred_report = ""  # The details of a report of which only the summary was printed.
        self._watcher = threading.Thread(target=self._extract_after_pauses, daemon=True)
        self._watcher.start()

    @property
    def banner(self) -> str:
        return (
            f"shortlist: tests go to {self._format_path(self.output_path)}, "
            f"the transcript to {self._format_path(self.transcript_path)}"
        )

    def add_entry(self, entry: TranscriptEntry) -> None:
        """Append ``entry`` to the transcript, with the current time if it has none."""
        timed_entry = entry if entry.time else replace(entry, time=time.time())
        transcript.append_entry(self.transcript_path, timed_entry)

    def add_setup(self, origin: OriginTest | None, entries: list[TranscriptEntry]) -> None:
        """Append ``origin``, and ``entries`` as set-up, without triggering an extraction."""
        if origin:
            transcript.append_record(self.transcript_path, {"origin": vars(origin)})
        for entry in entries:
            transcript.append_entry(self.transcript_path, replace(entry, is_setup=True))
        self._extracted_size = self.transcript_path.stat().st_size

    def close(self) -> None:
        """Extract any new entries and print the report. Do nothing in a forked child."""
        if self._closed.is_set() or os.getpid() != self._owner_pid:
            return
        self._closed.set()
        self._watcher.join()
        report = self.extract_tests() if self._has_new_entries() else self._deferred_report
        if report:
            print_to_terminal(report)

    def extract_tests(self) -> str:
        """Write the tests and return the report, in a process that the user cannot have patched."""
        with self._lock:
            self._extracted_size = self.transcript_path.stat().st_size
            if find_write_conflict(self.output_path):
                self.output_path = find_unused_path(self.output_path)
            result = subprocess.run(
                self._build_extract_command(),
                cwd=self.options.project_root,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                start_new_session=True,  # Ctrl-C at the prompt must not interrupt it.
            )
            return result.stderr.strip()

    def _create_transcript(self, directory: Path, language: str) -> Path:
        path = find_unused_path(directory / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.jsonl")
        path.touch(0o600)  # It contains everything that the REPL displayed.
        header = {
            "format": transcript.FORMAT,
            "language": language,
            "output": str(self.output_path),
        }
        transcript.append_record(path, header)
        return path

    def _has_new_entries(self) -> bool:
        with self._lock:
            path = self.transcript_path
            return path.exists() and path.stat().st_size != self._extracted_size

    def _build_extract_command(self) -> list[str]:
        options = self.options
        return [
            *(sys.executable, "-P", "-m", "shortlist", "extract"),
            self._format_path(self.transcript_path),
            f"--output={self._format_path(self.output_path)}",
            f"--gap={options.gap_seconds}",
            f"--timeout={options.timeout}",
            *(f"--allow={effect}" for effect in options.allowed_effects),
            *(f"--path={path}" for path in options.search_paths),
            *([f"--to={options.framework}"] if options.framework else []),
        ]

    def _extract_after_pauses(self) -> None:
        gap_seconds = self.options.gap_seconds
        while not self._closed.wait(min(1.0, gap_seconds / 4)):
            if not self._has_new_entries():
                continue
            if time.time() - self.transcript_path.stat().st_mtime > gap_seconds:
                self._deferred_report, _, summary = self.extract_tests().rpartition("\n")
                print_to_terminal(f"\r\nshortlist: {summary}\r")

    def _format_path(self, path: Path) -> str:
        root = self.options.project_root
        return str(path.relative_to(root) if path.is_relative_to(root) else path)


def _get_default_output(language: str, project_root: Path, origin_test_id: str | None) -> Path:
    directory_name, file_name = _DEFAULT_OUTPUTS[language]
    directory = project_root / directory_name
    if origin_test_id:
        directory = project_root / Path(re.split(r"[:#\[]", origin_test_id)[0]).parent
    elif not directory.is_dir():
        directory = project_root
    return find_unused_path(directory / file_name)


def _find_resumable(directory: Path, output_path: Path) -> Path | None:
    """Return the transcript in ``directory`` from which ``output_path`` was extracted.

    Appending to that transcript preserves the file's tests.
    """
    if not output_path.exists():
        return None
    for path in sorted(directory.glob("*.jsonl"), reverse=True):
        with path.open(encoding="utf-8") as file:
            header, first_record = file.readline(), file.readline()
        if f'"output": {json.dumps(str(output_path))}' in header:
            is_complete = path.read_bytes().endswith(b"\n")
            return path if is_complete and not first_record.startswith('{"origin"') else None
    return None
