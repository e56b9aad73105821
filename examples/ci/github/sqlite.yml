# A SQLite store in the Actions cache. Save this as .github/workflows/tests.yml.
# Set the repository variable SHORTLIST_SOURCE to the URL that pip installs shortlist from.
# Optional: set the secret SHORTLIST_SECRET_KEY to 16 or more random characters. Without it, tests
# that read secrets run in every job.
name: tests

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 2 * * *"

permissions:
  contents: read

env:
  SHORTLIST_SECRET_KEY: ${{ secrets.SHORTLIST_SECRET_KEY }}

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          # A pull request is a merge commit, and the summary compares it with its first parent.
          fetch-depth: 2
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - run: pip install -e . "shortlist[html] @ ${{ vars.SHORTLIST_SOURCE }}"
      - uses: actions/cache/restore@v6
        with:
          path: .shortlist/store.db
          key: shortlist-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: shortlist-
      - run: shortlist run ${{ github.event_name == 'schedule' && '--all' || '' }}
      - name: Summarise the pull request
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        run: shortlist report --since HEAD^ --format markdown >> "$GITHUB_STEP_SUMMARY"
      # Saved after a failed run too, so that only its failures run again.
      - uses: actions/cache/save@v6
        if: ${{ !cancelled() && github.event_name != 'pull_request' }}
        with:
          path: .shortlist/store.db
          key: shortlist-${{ github.run_id }}-${{ github.run_attempt }}
