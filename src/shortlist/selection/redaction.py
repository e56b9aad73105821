"""Remove secrets from the names in records: test ids, paths that were probed, and filters."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property

from shortlist.impact.baseline_comparison import BaselineComparison
from shortlist.model import keys
from shortlist.model.record import Record, Row
from shortlist.selection.concealed_ids import conceal_test_id, is_concealed
from shortlist.selection.private_files import FileClassifier
from shortlist.selection.results import UNTRACKABLE_KEY, RecordedRun
from shortlist.system.secret_key import compute_keyed_digest
from shortlist.workspace import secret_detection
from shortlist.workspace.tree import WorkingTree

# The value of any variable that is this long is not stored as part of a missing path.
MIN_PROBED_VALUE_LENGTH = 8
_CONTENT_HASH = re.compile(rf"[0-9a-f]{{{keys.DIGEST_LENGTH}}}")
_PATH_KINDS = (keys.FILE, keys.STAT, keys.DIR)


class Redactor:
    """Knows the secrets in the environment, and in the uncommitted files among ``input_keys``."""

    def __init__(
        self, tree: WorkingTree, classifier: FileClassifier, input_keys: Collection[str]
    ) -> None:
        self._tree = tree
        self._classifier = classifier
        self._input_keys = input_keys

    def redact_test_id(self, test_id: str) -> str:
        """Return ``test_id``, or its concealed form if its variable part contains a secret."""
        if "[" in test_id:
            has_secret = not is_concealed(test_id) and self._contains_secret(
                test_id.partition("[")[2]
            )
        else:  # A name from the source may contain a weak password by chance.
            has_secret = " " in test_id and self._contains_secret(test_id.partition(" ")[2])
            has_secret = has_secret or self._pattern.fullmatch(test_id) is not None
        return conceal_test_id(test_id, self._tree.environ, True) if has_secret else test_id

    def redact_text(self, text: str) -> str:
        """Return ``text`` with "***" in place of each secret."""
        return self._pattern.sub("***", text) if text else text

    def redact_results(self, results: RecordedRun, comparison: BaselineComparison) -> RecordedRun:
        """Return ``results`` without secrets. Names in ``comparison`` were checked earlier."""
        known_keys = comparison.impact.baseline.digests
        new_keys = {key for record in results.records for key in record.dependencies}
        replacements = {
            key: replacement
            for key in new_keys.difference(known_keys)
            if (replacement := self._redact_key(key)) != key
        }
        self._add_scope_replacements(replacements, results.records)
        records = []
        for row, dependencies in results.records:
            if replacements and not replacements.keys().isdisjoint(dependencies):
                row = _rename_row(row, replacements, dependencies)
                dependencies = _replace_keys(dependencies, replacements)
            if row.kind == "test":
                row = self._redact_test_row(row, comparison)
            elif row.kind == "listing" and self._has_secret_arguments(row):
                continue
            records.append(Record(row, dependencies))
        existing_tests = {row.name for row, _ in records if row.kind == "test"}
        deleted_tests = set(results.deleted_tests) - existing_tests
        return replace(results, records=records, deleted_tests=deleted_tests)

    def _redact_test_row(self, row: Row, comparison: BaselineComparison) -> Row:
        if row.incomplete_reason:
            row = row._replace(incomplete_reason=self.redact_text(row.incomplete_reason))
        if row.name in comparison.tests:
            return row
        test_id = self.redact_test_id(row.name)
        return row if test_id == row.name else row._replace(name=test_id)

    def _has_secret_arguments(self, row: Row) -> bool:
        """Return True if the filter of a collection record, or a search's targets, has a secret."""
        if row.test_files is None:
            return bool(row.test_filter) and self._contains_secret(row.test_filter)
        return self._contains_secret(f"{row.name} {row.test_filter}")

    def _redact_key(self, key: str) -> str:
        """Return ``key``, or a wider key that does not name the secret in it."""
        kind, subject = keys.split_key(key)
        if kind in _PATH_KINDS:
            return self._redact_path_key(key)
        if kind in (keys.CODE, keys.SCOPE, keys.MODULES, keys.PYTEST, keys.TREE):
            return key
        # Other subjects are mostly names from the source, so only an entire secret counts.
        if kind == keys.VALUE:
            name = subject.rpartition(" of ")[2]
            return key if self.redact_test_id(name) == name else UNTRACKABLE_KEY
        if key.startswith(keys.LOOKUP):  # The name was computed at run time, from any value.
            owner, _, name = key.partition("\t")
            is_private = self._contains_secret(name) or self._probed_value_pattern.search(name)
            return f"{owner}\t*" if is_private else key
        if kind == keys.TAG or not self._pattern.fullmatch(subject):
            return key
        return keys.DIST + "*" if kind in (keys.MODULE, keys.DIST) else UNTRACKABLE_KEY

    def _redact_path_key(self, key: str) -> str:
        path, root = keys.split_key(key)[1], self._tree.root
        # The checkout's own location is not derived from a secret, but may contain a weak one.
        start = len(posixpath.commonpath([root, path])) if path.startswith("/") else 0
        match = self._pattern.search(path, start)
        if not match and not self._probed_value_pattern.search(path, start):
            return key
        if os.path.lexists(os.path.join(root, path)):
            if not match or self._is_public_path(path):
                return key
            directory = posixpath.dirname(path[: match.start()] + "_")
            return keys.TREE + directory if directory and path[0] != "/" else UNTRACKABLE_KEY
        # The path can only appear together with an entry of the nearest directory that exists.
        directory = posixpath.dirname(path[: match.start()] + "_" if match else path)
        while not os.path.isdir(os.path.join(root, directory)):
            directory = posixpath.dirname(directory)
        if not match and directory.startswith("/"):
            return key  # A search path, such as PATH or HOME, that merely lacks a file.
        return keys.DIR + (directory or ".")

    def _is_public_path(self, path: str) -> bool:
        """Return True if the existing ``path`` contains a weak secret by chance."""
        prefix = path + "/"
        files = self._tree.list_files()
        candidates = [file for file in files if file == path or file.startswith(prefix)][:1]
        statuses = self._classifier.classify_files(candidates)
        return any(status.is_committed for status in statuses.values())

    def _add_scope_replacements(
        self, replacements: dict[str, str], records: Iterable[Record]
    ) -> None:
        """Rename each scope whose name is a hash over a replaced key, transitively."""
        scopes = [
            r for r in records if r.row.kind == "scope" and _CONTENT_HASH.fullmatch(r.row.name)
        ]
        while affected := [
            row.name
            for row, dependencies in scopes
            if keys.SCOPE + row.name not in replacements
            and not replacements.keys().isdisjoint(dependencies)
        ]:
            for name in affected:
                keyed_name = compute_keyed_digest(name, self._tree.environ, may_create_key=True)
                replacements[keys.SCOPE + name] = keys.SCOPE + keyed_name

    def _contains_secret(self, text: str) -> bool:
        return self._pattern.search(text) is not None

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        # Tests may have added variables, for example from a .env file.
        secrets = secret_detection.list_variable_secrets(self._tree.environ)
        secrets += secret_detection.list_variable_secrets(os.environ)
        file_keys = (key for key in self._input_keys if key.startswith((keys.CODE, keys.FILE)))
        paths = {keys.split_key(key)[1] for key in file_keys}
        for status in self._classifier.classify_files(paths).values():
            secrets += status.secrets
        return secret_detection.compile_secret_pattern(secrets)

    @cached_property
    def _probed_value_pattern(self) -> re.Pattern[str]:
        """Matches the values, other than paths, of the variables that tests read."""
        names = (key.removeprefix(keys.ENV) for key in self._input_keys if key.startswith(keys.ENV))
        names = (name for name in names if keys.ENV + name != keys.ENVIRONMENT_WALK)
        values = (value for name in names for value in self._tree.find_variables(name).values())
        return secret_detection.compile_secret_pattern(
            value
            for value in values
            if len(value) >= MIN_PROBED_VALUE_LENGTH
            and not os.path.exists(os.path.join(self._tree.root, value))
        )


def _rename_row(row: Row, replacements: Mapping[str, str], dependencies: Collection[str]) -> Row:
    """Return ``row`` under a name that neither contains nor hashes a replaced key."""
    if row.kind == "scope" and (scope_key := replacements.get(keys.SCOPE + row.name)):
        return row._replace(name=scope_key.removeprefix(keys.SCOPE))
    for key in replacements.keys() & dependencies:
        if row.kind == "site" and row.name.endswith(key):
            return row._replace(name=row.name.removesuffix(key) + replacements[key])
    return row


def _replace_keys(
    dependencies: Mapping[str, int], replacements: Mapping[str, str]
) -> dict[str, int]:
    return {replacements.get(key, key): lines for key, lines in dependencies.items()}
