"""Parse a Jupyter notebook."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

from shortlist.extract.model import ExtractionOptions
from shortlist.extract.transcript import TranscriptEntry
from shortlist.model.errors import ShortlistError, require_extra


def parse_file(text: str, path: Path, options: ExtractionOptions) -> list[TranscriptEntry]:
    """Return the code cells of the notebook ``text`` from the top down, as they would be rerun."""
    try:
        notebook = json.loads(text)
        if notebook["nbformat"] < 4:
            with require_extra("extract"):
                import nbformat
            notebook = nbformat.reads(text, as_version=4)  # type: ignore[no-untyped-call]
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")
        if not language.lower().startswith("python"):
            raise ShortlistError(
                f"it is a notebook in {language}, and only Python notebooks can be read"
            )
        return [
            _parse_cell(cell, number)
            for number, cell in enumerate(notebook["cells"], 1)
            if cell["cell_type"] == "code" and cell["source"]
        ]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ShortlistError(
            f"it is not a valid notebook ({type(error).__name__}: {error})"
        ) from error


def _parse_cell(cell: dict[str, Any], number: int) -> TranscriptEntry:
    printed, value, error, message = "", None, None, ""
    for output in cell.get("outputs", []):
        if output["output_type"] == "stream" and output["name"] == "stdout":
            printed += "".join(output["text"])
        elif output["output_type"] == "execute_result":
            value = "".join(output["data"].get("text/plain", ""))
        elif output["output_type"] == "error":
            error, message = output["ename"], output["evalue"]
    execution_count = cell.get("execution_count")
    start_time = cell.get("metadata", {}).get("execution", {}).get("iopub.execute_input")
    return TranscriptEntry(
        source="".join(cell["source"]).replace("\r\n", "\n"),
        line=number,
        printed=printed,
        value=value,
        error=error,
        message=message,
        time=datetime.fromisoformat(start_time).timestamp() if start_time else None,
        label=str(execution_count),
        is_cell=True,
        has_output=execution_count is not None or bool(cell.get("outputs")),
        unit="cell",
    )
