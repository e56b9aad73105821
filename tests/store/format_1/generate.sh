#!/bin/sh
# Write store.db and expected.json. Release 0.1.0 must be first on PATH: see README.md.
set -eu
fixture=$(cd "$(dirname "$0")" && pwd)
checkout=$(mktemp -d)/shop
cp -R "$fixture/project" "$checkout"
cd "$checkout"
export PYTHONDONTWRITEBYTECODE=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTEST_PLUGINS=shortlist.plugin
export PYTEST_ADDOPTS="-q -p no:cacheprovider"

commit_files() {
    git add .
    git -c user.name=test -c user.email=test@example.invalid commit -qm "$1"
    sleep 3 # A file that was written just before a run counts as edited during it.
}
# test_rounding always fails.
run_tests() { pytest --shortlist "$@" || [ $? = 1 ]; }

git init -q -b main
sed -i 's|amount // 5|amount // 4|' shop.py
commit_files first
run_tests --shortlist-shard=1/2
run_tests --shortlist-shard=2/2
run_tests --shortlist-all
cp "$fixture/project/shop.py" .
commit_files second
run_tests -k rounding
run_tests --shortlist-platform=arm -k fee
shortlist import "$fixture/reports/price.info" --platform arm --product pro
shortlist store prune
cp .shortlist/store.db "$fixture"
python "$fixture/dump_store.py" .shortlist >"$fixture/expected.json"
rm -rf "$(dirname "$checkout")"
