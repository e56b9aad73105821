# Record, edit and rerun a copy of this directory. It needs pytest and shortlist on the PATH.
set -eu
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R "$(dirname "$0")/." "$copy"
cd "$copy"

step() {
    printf '\n# %s\n$ ' "$1"
    shift
    echo "$@"
    "$@"
}

step "The first run records every test." pytest -q --shortlist
step "Nothing has changed, so nothing runs." pytest -q --shortlist
step "Edit one branch of one function." sed -i.old 's/return 4 + extra_kilos/return extra_kilos + 4/' shop/shipping.py
step "Only the tests that reached that branch are selected." shortlist select
step "Ask about any test." shortlist why test_total_with_heavy_parcel
step "Run them." pytest -q --shortlist
