import os
import subprocess
import sysconfig

import pytest

from tests.planning.helpers import write_files
from tests.replay.helpers import require_programs, run_shortlist

COMPLETION_SCRIPT = """
eval "$(shortlist completion bash)"
COMP_WORDS=(shortlist "$@"); COMP_CWORD=$#
_shortlist_completion shortlist; echo "${COMPREPLY[@]}"
"""


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["sel"], "select"),
        (["replay", "m"], "mutants"),
        (["run", "--wa"], "--watch"),
        (["select", "--order", "l"], "learned"),
        (["run", "--suite", ""], "unit"),
    ],
)
def test_bash_completes(tmp_path, monkeypatch, arguments, expected):
    require_programs("bash")
    write_files(tmp_path, {"shortlist.toml": '[suite.unit]\nkind = "pytest"\n'})
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    result = subprocess.run(
        ["bash", "-c", COMPLETION_SCRIPT, "bash", *arguments],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.stdout.split() == [expected], result.stderr


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_a_completion_script(tmp_path, shell):
    assert (
        f"_SHORTLIST_COMPLETE={shell}_complete"
        in run_shortlist(tmp_path, "completion", shell).stdout
    )
