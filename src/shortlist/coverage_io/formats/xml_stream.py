"""Stream XML elements. Entities are rejected, and no external resource is fetched."""

from collections.abc import Collection, Iterator, Sequence
from typing import IO
from xml.etree.ElementTree import Element, ParseError

from shortlist.coverage_io.formats.report import ReportFormatError, validate_line_number
from shortlist.model.errors import require_extra

with require_extra("reports"):
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import iterparse


def iter_events(stream: IO[bytes], events: Sequence[str]) -> Iterator[tuple[str, Element]]:
    """Yield the parser's ``events`` for ``stream``. Tags lose their namespace."""
    try:
        for event, element in iterparse(stream, events):
            if event != "comment":
                element.tag = element.tag.rpartition("}")[2]
            yield event, element
    except DefusedXmlException as error:
        raise ReportFormatError(
            "it declares XML entities, which are never expanded: remove them from its DOCTYPE"
        ) from error
    except (ParseError, LookupError, ValueError) as error:
        raise ReportFormatError(
            f"the XML is truncated or malformed ({error}): write the report again"
        ) from error


def iter_elements(stream: IO[bytes], tags: Collection[str]) -> Iterator[Element]:
    """Yield each complete element that has one of ``tags``, then clear it to bound memory."""
    for _, element in iter_events(stream, ("end",)):
        if element.tag in tags:
            yield element
            element.clear()


def get_attribute(element: Element, name: str) -> str:
    """Return the required attribute ``name`` of ``element``."""
    value = element.get(name)
    if not value:
        raise ReportFormatError(f"a <{element.tag}> has no {name}: write the report again")
    return value


def get_integer(element: Element, name: str) -> int:
    """Return the required attribute ``name`` of ``element`` as an integer."""
    try:
        return int(float(get_attribute(element, name)))
    except (ValueError, OverflowError) as error:
        value = element.get(name, "")[:40]
        raise ReportFormatError(
            f"a <{element.tag}> has {name}={value!r}, which isn't a number: write it again"
        ) from error


def get_line_number(element: Element, name: str) -> int:
    """Return the required attribute ``name`` of ``element`` as a line number."""
    return validate_line_number(get_integer(element, name))
