"""A suite of shell commands: one prints a test id per line, and another runs one test."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import override

from shortlist.config.settings import NONEMPTY_STRING
from shortlist.languages.c.recording.inputs import find_shell_variable_keys
from shortlist.languages.c.runners.suite import NativeSuite
from shortlist.model import keys
from shortlist.runners.process.model import ProcessTest
from shortlist.runners.process.suite import PROCESS_SETTING_TYPES
lazy from shortlist.languages.c.runners.report_recording import ReportRecording
lazy from shortlist.runners.process.recording import Recording

_SHELL_COMMAND = ("/bin/sh", "-c")
# A placeholder, an escaped character, or a delimiter of quotes or of a command substitution.
_TEMPLATE_TOKEN = re.compile(r"""(?s)\{(test|report)\}|\\.|\$\(|['")]""")
_CLOSING_DELIMITERS = {"'": "'", '"': '"', "$(": ")"}


class CommandSuite(NativeSuite):
    setting_types = PROCESS_SETTING_TYPES | dict.fromkeys(
        ("list", "run", "report"), NONEMPTY_STRING
    )
    required_settings = ("list", "run")

    @override
    def discover_tests(self) -> list[ProcessTest]:
        list_command, run_command = self.table["list"], self.table["run"]
        if "{test}" not in run_command:
            raise self.make_error(
                f"run = {run_command!r} must contain {{test}}, the placeholder for a test id"
            )
        if "{report}" in run_command and "report" not in self.table:
            raise self.make_error(
                "run contains {report}, so it needs the setting report, "
                "the file that each test writes"
            )
        output = self.run_listing_command(
            [*_SHELL_COMMAND, list_command], f"the list command ({list_command})"
        )
        test_ids = (line.strip() for line in output.removeprefix("\ufeff").split("\n"))
        return [self._create_test(test_id) for test_id in test_ids if test_id]

    @override
    def create_recording(self) -> Recording:
        if "report" in self.table:
            return ReportRecording(self.tree, self._get_report_path)
        return super().create_recording()

    def _create_test(self, test_id: str) -> ProcessTest:
        values = {"test": test_id}
        dependencies = sorted(find_shell_variable_keys(self.table["run"]))
        resource_locks = set()
        if "report" in self.table:
            values["report"] = str(self._get_report_path(test_id))
            resource_locks.add(values["report"])
            # A report seldom covers the test's own file.
            if (self.project.root / test_id).is_file():
                dependencies.append(keys.FILE + test_id.removeprefix("./"))
        arguments = map(shlex.quote, self.run_options.arguments)
        script = " ".join([fill_shell_template(self.table["run"], values), *arguments])
        return ProcessTest(
            test_id,
            [*_SHELL_COMMAND, script],
            self.tree.root,
            dependencies=dependencies,
            resource_locks=resource_locks,
        )

    def _get_report_path(self, test_id: str) -> Path:
        return self.project.root / str(self.table["report"]).replace("{test}", test_id)


def fill_shell_template(template: str, values: Mapping[str, str]) -> str:
    """Return ``template`` with each ``{name}`` replaced by its entry in ``values``.

    The shell reads each value as literal text, even if its placeholder is inside quotes.
    """
    open_delimiters = [""]

    def replace_token(match: re.Match[str]) -> str:
        token, enclosing = match[0], open_delimiters[-1]
        if match[1] in values:
            quote = enclosing if enclosing in ("'", '"') else ""  # Close it, and reopen it after.
            return quote + shlex.quote(values[match[1]]) + quote
        is_literal = enclosing == "'" or (enclosing == '"' and token == "'")
        if token == _CLOSING_DELIMITERS.get(enclosing):
            open_delimiters.pop()
        elif token in _CLOSING_DELIMITERS and not is_literal:
            open_delimiters.append(token)
        return token

    return _TEMPLATE_TOKEN.sub(replace_token, template)
