"""Load a file as a transcript, detecting its format from its suffix and its prompts."""

import sys
from pathlib import Path

from shortlist.extract import languages
from shortlist.extract.model import ExtractionOptions
from shortlist.extract.terminal_parser import split_clean_lines
from shortlist.extract.transcript import Transcript, is_saved_transcript, parse_saved_transcript
from shortlist.model.errors import ShortlistError

MAX_FILE_LENGTH = 50_000_000  # In characters. Notebooks contain images.
# For each suffix, the language and its module that has ``parse_file``.
_PARSERS_BY_SUFFIX = {
    ".ipynb": ("python", "notebook"),
    ".py": ("python", "script"),
    ".jpage": ("java", "scrapbook"),
}


def load_transcript(path: Path, options: ExtractionOptions) -> Transcript:
    """Return the transcript in the file at ``path``, or on standard input if ``path`` is "-"."""
    try:
        transcript = _parse_text(_read_text(path), path, options)
        if not transcript.entries:
            raise ShortlistError("it contains no statements")
    except ShortlistError as error:
        raise ShortlistError(f"{path}: {error}") from error
    return transcript


def _read_text(path: Path) -> str:
    try:
        with open(sys.stdin.fileno() if str(path) == "-" else path, encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_LENGTH + 1)
    except UnicodeDecodeError as error:
        raise ShortlistError("it is not UTF-8 text: save the transcript as UTF-8") from error
    if len(text) > MAX_FILE_LENGTH:
        raise ShortlistError(f"it is larger than {MAX_FILE_LENGTH // 1_000_000} MB: split it")
    return text


def _parse_text(text: str, path: Path, options: ExtractionOptions) -> Transcript:
    if is_saved_transcript(text):
        return parse_saved_transcript(text)
    is_notebook = text.lstrip().startswith("{") and '"nbformat"' in text
    suffix = ".ipynb" if is_notebook else path.suffix.lower()
    if suffix in _PARSERS_BY_SUFFIX:
        language, module_name = _PARSERS_BY_SUFFIX[suffix]
        entries = languages.load_module(language, module_name).parse_file(text, path, options)
        if entries is not None:
            return Transcript(language, entries)
    return _parse_terminal_text(split_clean_lines(text), options)


def _parse_terminal_text(lines: list[str], options: ExtractionOptions) -> Transcript:
    """Parse ``lines`` as the language that recognizes the most prompts in them."""
    parsers = {
        name: languages.load_module(name, "terminal_parser") for name in languages.LANGUAGE_NAMES
    }
    prompt_counts = {name: parser.count_prompts(lines) for name, parser in parsers.items()}
    language = max(prompt_counts, key=prompt_counts.__getitem__)
    if not prompt_counts[language]:
        raise ShortlistError(
            "it is not a transcript: no line has a prompt such as "
            ">>>, In [1]:, (Pdb), irb(main):001> or jshell>"
        )
    return Transcript(language, parsers[language].parse_lines(lines, options))
