#!/bin/sh
# Follow a branch, test each new commit, and update the team's records.
#
#   build-bot.sh [ARGS]         Test the commits that arrived since the last call.
#   build-bot.sh --all [ARGS]   Run every test on the newest commit, then prune the store.
#
# Run it in a clone of its own, with SHORTLIST_STORE set. ARGS go to 'shortlist run'.
# The exit status is that of the newest commit's run.
set -eu

git fetch --quiet origin "${BRANCH:-main}"
commits=$(git rev-parse FETCH_HEAD)
if [ "${1:-}" != --all ] && git show-ref --quiet --verify refs/bot/tested; then
    # Test at most the latest 20 commits. The first run includes the changes of all older ones.
    commits=$(git rev-list --reverse --first-parent --max-count=20 "refs/bot/tested..$commits")
fi

status=0
for commit in $commits; do
    git checkout --quiet --detach "$commit"
    if shortlist run "$@"; then
        status=0 result=green
    else
        status=$? result=red
    fi
    git log -1 --format="$result %h %s"
    git update-ref refs/bot/tested "$commit"
done

if [ "${1:-}" = --all ]; then
    shortlist store prune
fi
exit "$status"
