"""The change that ``--since`` and ``--patch`` name."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property

from shortlist.config.plan_options import PlanOptions
from shortlist.model import keys
from shortlist.model.tree import Edit
from shortlist.workspace.tree import WorkingTree
lazy from shortlist.workspace.overlay import Overlay
lazy from shortlist.workspace.patch import LINK_MODE, Patch, load_patch
lazy from shortlist.workspace.revisions import find_merge_base, load_revision


@dataclass
class Change:
    """Two states of the project. Either may be the checkout itself."""

    before: WorkingTree
    after: WorkingTree
    paths: Collection[str] = ()  # Those that may differ.
    renames: dict[str, str] = field(default_factory=dict)  # Old paths, by new path.
    commit: str | None = None  # At or near ``before``.
    base_description: str = ""  # Describes ``before`` in messages.
    patch: Patch | None = None

    @cached_property
    def edits(self) -> list[tuple[Edit, str]]:
        """Each file that differs, with its old path if it was renamed."""
        renames = {
            new_path: old_path
            for new_path, old_path in self.renames.items()
            if self.after.get_digest(keys.CODE + old_path) == keys.ABSENT
        }
        edits = []
        for path in sorted(set(self.paths).difference(renames.values())):
            old_content = self.before.read_file(renames.get(path, path))
            edit = Edit(path, old_content, self.after.read_file(path))
            if edit.old != edit.new or path in renames:
                edits.append((edit, renames.get(path, "")))
        return edits


def load_named_change(tree: WorkingTree, options: PlanOptions) -> Change | None:
    """Return the change that ``options`` name, if any.

    With both ``since`` and ``patch``, it leads from the merge base to the patched tree.
    """
    if options.since is None and options.patch is None:
        return None
    root = tree.project.root
    change = Change(tree, tree)
    if options.patch is not None:
        patch = load_patch(root, options.patch)
        links = {path for path, mode in patch.modes.items() if mode == LINK_MODE}
        overlay = Overlay(tree, patch.files, links)
        before, after = (overlay, tree) if patch.is_applied else (tree, overlay)
        change = Change(
            before, after, patch.files, patch.renames, None, "the tree without the patch", patch
        )
    if options.since is not None:
        commit = find_merge_base(root, options.since)
        revision = load_revision(root, commit)
        change = replace(
            change,
            before=Overlay(tree, revision.files, revision.links),
            paths={*change.paths, *revision.files},
            renames=revision.renames | change.renames,
            commit=commit,
            base_description=f"the merge base with {options.since}",
        )
    return change
