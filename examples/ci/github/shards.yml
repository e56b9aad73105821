# Three shards, with a SQLite store in the Actions cache. Save this as .github/workflows/tests.yml.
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
  # Shards agree on the split only if they start from the same records, and the cache can change
  # between their starts.
  records:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/cache/restore@v6
        with:
          path: .shortlist/store.db
          key: shortlist-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: shortlist-
      - run: mkdir -p .shortlist && touch .shortlist/store.db
      - uses: actions/upload-artifact@v7
        with:
          name: records
          path: .shortlist/store.db
          include-hidden-files: true
          overwrite: true

  test:
    needs: records
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - run: pip install -e . "shortlist @ ${{ vars.SHORTLIST_SOURCE }}"
      - uses: actions/download-artifact@v8
        with:
          name: records
          path: .shortlist
      - run: >-
          shortlist run --shard ${{ matrix.shard }}/${{ strategy.job-total }}
          ${{ github.event_name == 'schedule' && '--all' || '' }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && github.event_name != 'pull_request' }}
        with:
          name: shard-${{ matrix.shard }}
          path: .shortlist/store.db
          include-hidden-files: true
          overwrite: true

  merge:
    needs: test
    if: ${{ !cancelled() && github.event_name != 'pull_request' }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - run: pip install "shortlist @ ${{ vars.SHORTLIST_SOURCE }}"
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: shards
      - run: shortlist store copy shards/* .shortlist && shortlist store prune
      - uses: actions/cache/save@v6
        with:
          path: .shortlist/store.db
          key: shortlist-${{ github.run_id }}-${{ github.run_attempt }}
