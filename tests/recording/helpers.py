"""Steps that the tests of the recorder share."""

import base64
import hashlib
import subprocess

# ``change_externally()`` runs a shell command that no hook sees, as another terminal would.
EXTERNAL_MODULE = """
    import ctypes, os

    def change_externally():
        assert ctypes.CDLL(None).system(os.environ.get('SHORTLIST_CHANGE', ':').encode()) == 0
"""


def run_shell(project, command):
    subprocess.run(command, shell=True, cwd=project.root, check=True)


def record_tests(project, *arguments, **options):
    """Record a passing run, and check that a second run executes no test."""
    first = project.run_with_shortlist(*arguments, **options)
    assert first.status == 0 and first.executed_tests, first.output
    second = project.run_with_shortlist(*arguments, **options)
    assert (second.status, second.executed_tests) == (0, set()), second.output


def assert_failure_is_detected(project, *arguments, **options):
    result = project.run_with_shortlist(*arguments, **options)
    assert result.status in (1, 2) and result.failed_tests, result.output


def install_distribution(site_directory, name, files, entry_points=""):
    """Write ``files`` and their RECORD into ``site_directory``, as an installer does."""
    metadata = f"{name}-1.0.dist-info"
    files = files | {f"{metadata}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"}
    if entry_points:
        files[f"{metadata}/entry_points.txt"] = entry_points
    lines = []
    for path, text in files.items():
        content = text.encode()
        (site_directory / path).parent.mkdir(parents=True, exist_ok=True)
        (site_directory / path).write_bytes(content)
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
        lines.append(f"{path},sha256={digest},{len(content)}\n")
    lines.append(f"{metadata}/RECORD,,\n")
    (site_directory / metadata / "RECORD").write_text("".join(lines), encoding="utf-8")
