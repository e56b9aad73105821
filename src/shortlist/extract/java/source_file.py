"""Assemble what JUnit and JExample files share: class name, package, imports, static members."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from shortlist.extract.java import compiler, grammar
from shortlist.extract.model import ExtractionJob, GeneratedSuite, Step, StepKind, collect_bindings
from shortlist.model.errors import ShortlistError

PACKAGE_IMPORT = re.compile(r"import ((?:[a-z_]\w*\.)*[a-z_]\w*)\.\*;")
OUTPUT_CLASS_NAME = "CapturedOutput"
_DEFAULT_FILE_NAME = "ReplTest.java"
_UTF_8 = "java.nio.charset.StandardCharsets.UTF_8"
_OUTPUT_CLASS = f"""private static final class {OUTPUT_CLASS_NAME} implements AutoCloseable {{
    private final java.io.PrintStream original = System.out;
    private final java.io.ByteArrayOutputStream bytes = new java.io.ByteArrayOutputStream();

    {OUTPUT_CLASS_NAME}() {{
        System.setOut(new java.io.PrintStream(bytes, true, {_UTF_8}));
    }}

    String text() {{
        return bytes.toString({_UTF_8}).replace(System.lineSeparator(), "\\n");
    }}

    @Override
    public void close() {{
        System.setOut(original);
    }}
}}"""
_ASSERTION_NAME = re.compile(
    r"assert(?:Equals|ArrayEquals|True|False|Null|NotNull|InstanceOf|Throws)|fail"
)
_QUALIFIED_NAME = re.compile(r"(?<![\w.])(?:java|org\.junit|ch\.unibe)(?:\.[a-z]\w*)*\.([A-Z]\w*)")


class JvmSetting(NamedTuple):
    """A JVM-wide setting, with the statements by which a test saves and restores it."""

    setter_regex: str
    save: str
    restore: str


_JVM_SETTINGS = (
    JvmSetting(
        r"System\.(?:set|clear)Property",
        "java.util.Properties savedProperties = "
        "(java.util.Properties) System.getProperties().clone();",
        "System.setProperties(savedProperties);",
    ),
    JvmSetting(
        r"Locale\.setDefault",
        "java.util.Locale savedLocale = Locale.getDefault();",
        "Locale.setDefault(savedLocale);",
    ),
    JvmSetting(
        r"TimeZone\.setDefault",
        "java.util.TimeZone savedZone = TimeZone.getDefault();",
        "TimeZone.setDefault(savedZone);",
    ),
)


def find_changed_settings(steps: Iterable[Step]) -> list[JvmSetting]:
    """Return the JVM-wide settings that ``steps`` change."""
    code = "\n".join(step.code for step in steps)
    return [setting for setting in _JVM_SETTINGS if re.search(setting.setter_regex, code)]


def get_class_name(job: ExtractionJob) -> str:
    """Return the name of the class for the output file of ``job``."""
    path = job.options.output_path or Path(_DEFAULT_FILE_NAME)
    validate_output_path(path)
    return path.stem


def validate_output_path(path: Path) -> None:
    """Raise ShortlistError unless ``path`` is a valid name for a Java class's file."""
    if path.suffix != ".java" or not path.stem.isidentifier():
        raise ShortlistError(
            f"{path}: a Java class is named after its file, so name one such as CartTest.java"
        )


def get_package(job: ExtractionJob) -> str:
    """Return the package of the output file of ``job``, by its path below ``src/*/java``."""
    path = job.options.project_root / (job.options.output_path or _DEFAULT_FILE_NAME)
    match = re.fullmatch(r".*/src/\w+/java/([\w/]+)", path.parent.as_posix())
    return match[1].replace("/", ".") if match else ""


def assemble_file(
    heading: str,
    members: list[str],
    assertion_class: str,
    suite: GeneratedSuite,
    job: ExtractionJob,
) -> str:
    """Return the source file for a class with ``heading`` and ``members``.

    ``assertion_class`` defines ``assertEquals``. Qualified names are replaced with imports.
    """
    top_level = [analyzed.step for analyzed in suite.top_level]
    statics = [
        _format_static_member(step) for step in top_level if step.kind is not StepKind.IMPORT
    ]
    captures_output = any(f"new {OUTPUT_CLASS_NAME}()" in member for member in members)
    helpers = [_OUTPUT_CLASS] if captures_output else []
    body = grammar.format_block(heading, [*statics, *members, *helpers], "\n\n")
    user_imports = [
        step.code
        for step in top_level
        if step.kind is StepKind.IMPORT and not PACKAGE_IMPORT.fullmatch(step.code)
    ]
    qualified_names = _collect_qualified_names(suite, user_imports, job)
    body = _shorten_names(body, qualified_names)
    identifiers = set(re.findall(r"(?<![\w.])\w+", grammar.mask_literals(body)))
    package = get_package(job)
    imports = {
        f"import {qualified_name};"
        for name, qualified_name in qualified_names.items()
        if name in identifiers
        and qualified_name.rpartition(".")[0] not in ("java.lang", package, "")
    }
    imports -= {line.replace(" static ", " ") for line in user_imports}
    imports.update(user_imports)
    for name in filter(_ASSERTION_NAME.fullmatch, identifiers):
        imports.add(f"import static {assertion_class}.{name};")
    static_imports = {line for line in imports if line.startswith("import static")}
    sections = [
        f"package {package};" if package else "",
        "\n".join(sorted(static_imports)),
        "\n".join(sorted(imports - static_imports)),
        body,
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _collect_qualified_names(
    suite: GeneratedSuite, user_imports: list[str], job: ExtractionJob
) -> dict[str, str]:
    """Return the qualified name for each simple name, or "" for one that ``suite`` declares."""
    analyzed_steps = suite.list_steps()
    value_imports = (name for each in analyzed_steps for name in each.observation.imports)
    qualified_names = {name.rpartition(".")[2]: name for name in value_imports}
    qualified_names |= compiler.load_imports(job)
    definitions = (each for each in analyzed_steps if each.step.kind is StepKind.DEFINITION)
    qualified_names |= dict.fromkeys(collect_bindings(definitions), "")
    for line in user_imports:
        name = line.removesuffix(";").split()[-1]
        qualified_names[name.rpartition(".")[2]] = name
    return qualified_names


def _shorten_names(body: str, qualified_names: dict[str, str]) -> str:
    """Return ``body`` with simple names where they are free, adding them to ``qualified_names``."""
    parts, position = [], 0
    for match in _QUALIFIED_NAME.finditer(grammar.mask_literals(body)):
        if qualified_names.setdefault(match[1], match[0]) == match[0]:
            parts.append(body[position : match.start()])
            position = match.start(1)
    return "".join(parts) + body[position:]


def _format_static_member(step: Step) -> str:
    if step.kind is StepKind.DEFINITION:
        return format_definition(step.code, is_static=True)
    binding = grammar.parse_binding(grammar.parse_statement(step.code))
    assert binding is not None
    initializer = f" = {binding.value}" if binding.value else ""
    return f"static {step.declared_types[binding.name]} {binding.name}{initializer};"


def format_definition(code: str, is_static: bool) -> str:
    """Return the declaration ``code``, as a static member if ``is_static``."""
    code = grammar.remove_static(code)
    needs_modifier = grammar.parse_statement(code).type in (
        "method_declaration",
        "class_declaration",
    )
    if not is_static or not needs_modifier:
        return code
    annotations_and_access = r"\A(?:@\w+(?:\(.*?\))?\s+|(?:public|protected|private|abstract)\s+)*"
    return re.sub(annotations_and_access, r"\g<0>static ", code, count=1)
