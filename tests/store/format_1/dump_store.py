"""Print all that a store holds, as JSON. This uses the API of release 0.1.0: see README.md."""

import json
import sys
from dataclasses import asdict

from shortlist.model.history import History, Run
from shortlist.store import codec, open_store


def decode_blob(store, kind, blob_id):
    if kind == "baselines":
        manifest = codec.read_manifests(store, [blob_id])[blob_id]
        baseline = codec.read_baseline(store, manifest)
        texts = baseline.texts(baseline.subjects("code:"))
        return {
            "digests": baseline.digests,
            "rows": baseline.rows,
            "dependency_counts": baseline.sizes,
            "stale_reasons": baseline.due,
            "columns": {key: baseline.column(key) for key in baseline.digests},
            "texts": {path: text.decode() for path, text in texts.items()},
        }
    data = codec.read_json(store, [blob_id])[blob_id]
    if kind == "history":
        history = History(**data)
        return data | {"statistics": history.tallies}
    return asdict(Run(**data)) if kind == "runs" else data


def dump_entry(store, entry):
    kind, blob_id = json.loads(entry.shelf)[0], entry.data.get("blob")
    return json.dumps({"entry": entry, "content": blob_id and decode_blob(store, kind, blob_id)})


if __name__ == "__main__":
    source = open_store(sys.argv[1], read_only=True)
    print("[" + ",\n".join(dump_entry(source, entry) for entry in source.entries()) + "]")
