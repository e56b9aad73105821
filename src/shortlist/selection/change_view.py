"""A change, described in terms of the files and functions that one suite's records know."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from posixpath import splitext

from shortlist.diff_coverage.changes import ChangedFile, describe_edit, find_functions_by_spans
from shortlist.diff_coverage.coverage_index import CoverageIndex
from shortlist.impact.baseline_comparison import BaselineComparison
from shortlist.model import keys
from shortlist.model.tree import Edit
from shortlist.planning.similarity import EditSite
from shortlist.selection.baselines import StoredBaselines
from shortlist.store.partition import StorePartition, list_labels
from shortlist.system.line_diff import DiffBlock
from shortlist.workspace.change import Change
from shortlist.workspace.tree import WorkingTree


class ChangeView:
    """Without a named ``change``, it describes how ``tree`` differs from the records."""

    def __init__(
        self,
        baselines: StoredBaselines,
        comparison: BaselineComparison,
        tree: WorkingTree,
        change: Change | None,
    ) -> None:
        self._baselines = baselines
        self._comparison = comparison
        self._change = change
        self.tree_after = change.after if change else tree
        self.coverage_index = CoverageIndex(comparison, tree.read_file)
        self.diagnostics: list[str] = []
        self._blocks_of_absent_files = self._match_absent_files()

    @cached_property
    def files(self) -> list[ChangedFile]:
        """The changed files, each with its changed functions."""
        files = [self._describe_edit(edit, old_path) for edit, old_path in self._edits]
        if not self._change:
            return files
        return sorted([*files, *self.absent_files], key=lambda file: file.path)

    @cached_property
    def absent_files(self) -> list[ChangedFile]:
        """The patched files that the checkout lacks. Only hunks and recorded spans are known."""
        files = []
        for path, blocks in self._blocks_of_absent_files.items():
            spans = self.coverage_index.get_file(path).spans
            functions, is_changed_outside = find_functions_by_spans(blocks, spans)
            files.append(
                ChangedFile(path, "changed", None, None, blocks, functions, is_changed_outside)
            )
        return files

    def iter_edit_sites(self) -> Iterator[EditSite]:
        """Yield the edits to the files that the records know."""
        index = self.coverage_index
        for edit, old_path in self._edits:
            path = edit.path if edit.path in index.paths else old_path
            if path in index.paths and index.get_file(path).text:
                yield EditSite.from_edit(index.get_file(path), edit)
        for path, blocks in self._blocks_of_absent_files.items():
            yield EditSite(index.get_file(path), blocks)

    @property
    def _edits(self) -> list[tuple[Edit, str]]:
        if self._change:
            return self._change.edits
        return [(edit, "") for edit in self._comparison.impact.edits]

    def _describe_edit(self, edit: Edit, old_path: str) -> ChangedFile:
        index, recorded_path = self.coverage_index, old_path or edit.path
        records = index.get_file(recorded_path) if recorded_path in index.paths else None
        spans = records.spans if records and records.text == edit.old else ()
        is_code = splitext(edit.path)[1] in self._recorded_suffixes
        return describe_edit(edit, spans, old_path, is_code=is_code)

    @cached_property
    def _recorded_suffixes(self) -> set[str]:
        return {splitext(path)[1] for path in self.coverage_index.paths} - {""}

    def _match_absent_files(self) -> dict[str, list[DiffBlock]]:
        """Return the patch's blocks, by recorded path, for the files that the checkout lacks.

        A patch may edit such files only if imported records describe them.
        """
        patch = self._change.patch if self._change else None
        if not patch or not patch.missing_file_edits:
            return {}
        recorded_paths = _list_absent_paths(self._comparison.impact.baseline.digests)
        matches = {path: _match_path(path, recorded_paths) for path in patch.missing_file_edits}
        unmatched = [path for path, match in matches.items() if not match]
        if unmatched and self._is_described_under_any_label(patch.missing_file_edits):
            # Documents describe a project that is not here, so its other files are absent too.
            if len(unmatched) < len(matches):
                self.diagnostics.append(
                    f"no record mentions {', '.join(unmatched)}, which the patch changes"
                )
        else:
            patch.reject_missing_files(unmatched)
        return {match: patch.missing_file_edits[path] for path, match in matches.items() if match}

    def _is_described_under_any_label(self, paths: Collection[str]) -> bool:
        if self._baselines.partition is None:
            return False
        store, recorded_paths = self._baselines.partition.store, []
        for labels in list_labels(store):
            partition = StorePartition(store, *labels)
            for _, manifest in partition.read_manifests(partition.baseline_entries[:1]):
                recorded_paths += _list_absent_paths(manifest.digests)
        return any(_match_path(path, recorded_paths) for path in paths)


def _list_absent_paths(digests: Mapping[str, str]) -> list[str]:
    return [
        key.removeprefix(keys.CODE)
        for key, digest in digests.items()
        if digest == keys.ABSENT and key.startswith(keys.CODE)
    ]


def _match_path(path: str, recorded_paths: Sequence[str]) -> str | None:
    """Return the recorded path for ``path``. Either may have more leading directories."""
    matches = [
        recorded
        for recorded in recorded_paths
        if f"/{path}".endswith(f"/{recorded}") or f"/{recorded}".endswith(f"/{path}")
    ]
    return min(matches, key=lambda recorded: abs(len(recorded) - len(path)), default=None)
