"""The baselines that a store has for one suite, and their comparison with a tree."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from shortlist.config.plan_options import PlanOptions, get_match_level
from shortlist.impact.baseline_comparison import (
    BaselineCandidate,
    BaselineComparison,
    compare_baselines,
    make_empty_comparison,
)
from shortlist.model.baseline import Baseline
from shortlist.model.errors import StoreError
from shortlist.model.history import History
from shortlist.model.tree import Tree
from shortlist.selection.keyed_digests import list_keyed_keys, match_keyed_digests
from shortlist.store import codec
from shortlist.store.partition import (
    MAX_BASELINES_AT_COMMIT,
    MAX_NEWEST_BASELINES,
    MAX_UNMERGED_BASELINES,
    StorePartition,
    find_merged_ids,
)
from shortlist.store.protocol import StoreEntry


@dataclass(frozen=True)
class StoredBaselines:
    """Only the entries have been read. Rows and columns are read when a comparison needs them."""

    suite: str
    partition: StorePartition | None = None  # None if the store could not be opened.
    entries: Sequence[StoreEntry] = ()  # Newest first.
    history: History = field(default_factory=History)
    get_head_commit: Callable[[], str] = str
    store_error: str | None = None
    corrupt_blob_ids: set[str] = field(default_factory=set)  # Filled in as reads fail.
    environ: Mapping[str, str] = field(default_factory=dict)  # Locates the secret key.
    read_cached_text: Callable[[str], bytes | None] = lambda digest: None
    # Machines may have different secret keys. If True, every keyed digest counts as unchanged.
    ignores_keyed_digests: bool = False
    keyed_keys: set[str] = field(default_factory=set)  # Filled in as manifests are read.
    _comparisons: dict[tuple[Tree, str | None, str | None], BaselineComparison] = field(
        default_factory=dict, init=False
    )

    def compare_with(
        self, tree: Tree, options: PlanOptions, commit: str | None = None
    ) -> BaselineComparison:
        """Return the state of each test in ``tree``, which is at or near ``commit``.

        If the records cannot be read, the result has no tests and a ``store_error``.
        """
        level = get_match_level(options)
        if (tree, level, commit) not in self._comparisons:
            try:
                comparison = self.compute_comparison(tree, level, commit)
            except StoreError as error:
                comparison = make_empty_comparison(str(error))
            self._comparisons[tree, level, commit] = comparison
        return self._comparisons[tree, level, commit]

    def compute_comparison(
        self, tree: Tree, level: str | None, commit: str | None
    ) -> BaselineComparison:
        """Like ``compare_with``, but uncached, and a failed read raises ``StoreError``."""
        if self.partition is None:
            return make_empty_comparison(self.store_error)
        merged_ids = find_merged_ids(self.entries)
        candidates = [
            BaselineCandidate(
                entry.id,
                manifest.digests,
                is_merged=entry.id in merged_ids,
                has_parents=bool(entry.data["parents"]),
                load=partial(self.read_baseline, manifest),
            )
            for entry, manifest in self.read_manifests(
                self._choose_entries(merged_ids, commit), tree
            )
        ]
        return compare_baselines(candidates, tree, self.history.failing_tests, level)

    def read_manifests(
        self, entries: Sequence[StoreEntry], tree: Tree
    ) -> list[tuple[StoreEntry, codec.Manifest]]:
        """Return the manifests of ``entries``, with the keyed digests that match ``tree`` plain."""
        assert self.partition
        manifests = []
        for entry, manifest in self.partition.read_manifests(entries):
            if keyed_keys := list_keyed_keys(manifest.digests):
                self.keyed_keys.update(keyed_keys)
                if self.ignores_keyed_digests:
                    matches = dict.fromkeys(keyed_keys, "")
                else:
                    matches = match_keyed_digests(manifest.digests, tree, self.environ)
                manifest = manifest._replace(digests=manifest.digests | matches)
            manifests.append((entry, manifest))
        return manifests

    def read_baseline(self, manifest: codec.Manifest) -> Baseline:
        """Return the baseline of ``manifest``. Texts that the store lacks come from the cache."""
        assert self.partition
        baseline = codec.read_baseline(self.partition.store, manifest, self.corrupt_blob_ids)

        def fetch_texts(digests: Collection[str]) -> dict[str, bytes]:
            texts = baseline.fetch_texts(digests)
            for digest in set(digests) - texts.keys():
                if (text := self.read_cached_text(digest)) is not None:
                    texts[digest] = text
            return texts

        return replace(baseline, fetch_texts=fetch_texts)

    def _choose_entries(self, merged_ids: set[str], commit: str | None) -> list[StoreEntry]:
        """Return a bounded number of entries: the newest, the unmerged and those at ``commit``."""
        unmerged_ids = [entry.id for entry in self.entries if entry.id not in merged_ids]
        chosen_ids = {entry.id for entry in self.entries[:MAX_NEWEST_BASELINES]}
        chosen_ids.update(unmerged_ids[:MAX_UNMERGED_BASELINES])
        # The baselines of a long outage have no parents, and must not displace the shared one.
        derived_ids = [entry.id for entry in self.entries if entry.data["parents"]]
        chosen_ids.update(derived_ids[:1] or unmerged_ids[-1:])
        if len(chosen_ids) < len(self.entries):
            commit = commit or self.get_head_commit()
            ids_at_commit = [entry.id for entry in self.entries if entry.data["commit"] == commit]
            chosen_ids.update(ids_at_commit[:MAX_BASELINES_AT_COMMIT], ids_at_commit[-1:])
        return [entry for entry in self.entries if entry.id in chosen_ids]
