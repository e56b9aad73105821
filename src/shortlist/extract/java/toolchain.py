"""Find the JDK, JUnit and the code under test, and build the Java programs in ``helpers``."""

import hashlib
import os
import re
import subprocess
import tempfile
import zipfile
from functools import cache
from pathlib import Path

from shortlist.extract.model import ExtractionJob, ExtractionOptions
from shortlist.extract.programs import require_program
from shortlist.model.errors import ShortlistError

MIN_JDK_VERSION = 17
_LAST_JDK_WITH_SECURITY_MANAGER = 23
_INSTALL_HINT = (
    f"install a JDK, version {MIN_JDK_VERSION} or later, for example with apt install default-jdk"
)
_JUNIT_ARTIFACT = "junit-platform-console-standalone"
_SYSTEM_JAR_DIRECTORY = Path("/usr/share/java")
_BUILD_DIRECTORIES = ("target/classes", "build/classes/java/main")  # Of Maven and of Gradle.
_HELPERS_DIRECTORY = Path(__file__).with_name("helpers")
_EXPORT_INTERNALS_FLAG = "--add-exports=java.base/jdk.internal.misc=ALL-UNNAMED"
# The JDK's own classes call the guard, so the agent puts it on the boot class path.
_MANIFEST = """Premain-Class: shortlist.GuardAgent
Can-Retransform-Classes: true
Boot-Class-Path: guard.jar
"""
# These suit a JVM that runs only briefly.
_JVM_FLAGS = (
    *("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"),
    "-Dfile.encoding=UTF-8",
)


def _find_jdk_program(name: str) -> str:
    directory = Path(os.environ.get("JAVA_HOME") or os.devnull, "bin")
    if not (directory / "javac").exists():
        directory = Path(require_program("javac", _INSTALL_HINT)).resolve().parent
    return str(directory / name)


def get_jdk_version() -> int:
    """Return the feature version of the JDK. Raise ShortlistError if it is missing or too old."""
    return _query_version(_find_jdk_program("java"))


@cache
def _query_version(java: str) -> int:
    output = subprocess.run([java, "-fullversion"], capture_output=True, text=True).stderr
    match = re.search(r'version "(?:1\.)?(\d+)', output)
    if not match:
        raise ShortlistError(f"{java} does not report a version: {_INSTALL_HINT}")
    if int(match[1]) < MIN_JDK_VERSION:
        raise ShortlistError(f"{java} is version {match[1]}: {_INSTALL_HINT}")
    return int(match[1])


def _has_security_manager() -> bool:
    return get_jdk_version() <= _LAST_JDK_WITH_SECURITY_MANAGER


def get_class_path(options: ExtractionOptions) -> list[str]:
    """Return the search paths of ``options``, or else CLASSPATH and any build directories."""
    root = options.project_root
    entries = options.search_paths or (
        *filter(None, os.environ.get("CLASSPATH", "").split(os.pathsep)),
        *(directory for directory in _BUILD_DIRECTORIES if (root / directory).is_dir()),
    )
    paths = []
    for entry in entries:
        path = root / entry
        paths += sorted(path.parent.glob("*.jar")) if path.name == "*" else [path]
    return [str(path) for path in paths]


def find_junit_jar(options: ExtractionOptions) -> str:
    """Return the jar that contains the JUnit launcher, JUnit 5 and JUnit 4."""
    class_path = map(Path, get_class_path(options))
    maven_directory = Path.home() / ".m2/repository/org/junit/platform" / _JUNIT_ARTIFACT
    candidates = [
        *(path for path in class_path if path.name.startswith(_JUNIT_ARTIFACT)),
        _SYSTEM_JAR_DIRECTORY / f"{_JUNIT_ARTIFACT}.jar",
        *sorted(maven_directory.glob("*/*[0-9].jar"), reverse=True),
    ]
    for jar in candidates:
        if jar.is_file():
            return str(jar)
    raise ShortlistError(
        f"JUnit 5 was not found: apt install junit5, or put {_JUNIT_ARTIFACT}.jar on --class-path"
    )


def build_helper_command(main_class: str, options: ExtractionOptions, *flags: str) -> list[str]:
    """Return the command that runs the helper ``main_class`` with the JVM ``flags``."""
    class_path = [str(_ensure_helper_jar(options))]
    if main_class == "Verifier":
        class_path.append(find_junit_jar(options))
    return [
        *(_find_jdk_program("java"), *_JVM_FLAGS, _EXPORT_INTERNALS_FLAG, *flags),
        *("-cp", os.pathsep.join(class_path), f"shortlist.{main_class}"),
    ]


def build_guarded_command(main_class: str, job: ExtractionJob) -> list[str]:
    """Return the command for the helper ``main_class``, with the guard that user code needs."""
    if _has_security_manager():
        guard_flag = "-Djava.security.manager=allow"
    else:
        guard_flag = f"-javaagent:{_ensure_helper_jar(job.options)}"
    flags = ("-Djava.awt.headless=true", f"-Djava.io.tmpdir={job.temporary_directory}/runs/tmp")
    return build_helper_command(main_class, job.options, guard_flag, *flags)


def _ensure_helper_jar(options: ExtractionOptions) -> Path:
    """Return the jar of the helpers, which is compiled on first use for each JDK and JUnit."""
    unused_guard = "GuardAgent" if _has_security_manager() else "GuardManager"
    sources = [
        path for path in sorted(_HELPERS_DIRECTORY.glob("*.java")) if path.stem != unused_guard
    ]
    junit_jar = find_junit_jar(options)
    inputs = [str(get_jdk_version()), junit_jar]
    inputs += [path.read_text(encoding="utf-8") for path in sources]
    digest = hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
    cache_directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "shortlist")
    jar = cache_directory / f"java-{digest}" / "helpers.jar"
    if jar.exists():
        return jar
    try:
        cache_directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache_directory) as build_directory:
            _compile_helpers(sources, junit_jar, Path(build_directory))
            _package_helpers(Path(build_directory))
            jar.parent.mkdir(exist_ok=True)
            for name in ("guard.jar", jar.name):
                Path(build_directory, name).replace(jar.with_name(name))
    except OSError as error:
        raise ShortlistError(
            f"cannot write to {cache_directory}: set XDG_CACHE_HOME to a writable directory"
        ) from error
    return jar


def _compile_helpers(sources: list[Path], junit_jar: str, directory: Path) -> None:
    javac = [_find_jdk_program("javac"), *(f"-J{flag}" for flag in _JVM_FLAGS)]
    flags = [_EXPORT_INTERNALS_FLAG, "-proc:none", "-cp", junit_jar, "-d", str(directory)]
    result = subprocess.run([*javac, *flags, *sources], capture_output=True, text=True)
    if result.returncode:
        errors = (line for line in result.stderr.splitlines() if "error" in line)
        raise ShortlistError(
            f"the Java helpers don't compile with JDK {get_jdk_version()} and {junit_jar}: "
            f"{next(errors, result.stderr.strip())}"
        )


def _package_helpers(directory: Path) -> None:
    with (
        zipfile.ZipFile(directory / "helpers.jar", "w") as helper_jar,
        zipfile.ZipFile(directory / "guard.jar", "w") as guard_jar,
    ):
        helper_jar.writestr("META-INF/MANIFEST.MF", _MANIFEST)
        helper_jar.writestr(
            "META-INF/services/jdk.jshell.spi.ExecutionControlProvider", "shortlist.Capture\n"
        )
        for path in directory.rglob("*.class"):
            helper_jar.write(path, path.relative_to(directory))
            if path.name.startswith("Guard"):
                guard_jar.write(path, path.relative_to(directory))
