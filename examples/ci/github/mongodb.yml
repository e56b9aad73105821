# A MongoDB store that laptops share. Save this as .github/workflows/tests.yml.
# Set the repository variable SHORTLIST_SOURCE to the URL that pip installs shortlist from, and the
# repository secret SHORTLIST_READER to the store's address with a read-only login.
# Create the environment "records", limit its deployment branches to main, and set its secret
# SHORTLIST_WRITER to the address with a login that can write. Do not make that a repository
# secret: a workflow on any branch can read those.
# A pull request from a fork gets no secrets, and runs every test.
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
  record:
    if: ${{ github.event_name != 'pull_request' }}
    runs-on: ubuntu-latest
    environment: records
    env:
      SHORTLIST_STORE: ${{ secrets.SHORTLIST_WRITER }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - run: pip install -e . "shortlist[mongo,html] @ ${{ vars.SHORTLIST_SOURCE }}"
      - run: shortlist run ${{ github.event_name == 'schedule' && '--all' || '' }}
      - if: ${{ !cancelled() && github.event_name == 'schedule' }}
        run: shortlist store prune

  check:
    if: ${{ github.event_name == 'pull_request' }}
    runs-on: ubuntu-latest
    env:
      SHORTLIST_STORE: ${{ secrets.SHORTLIST_READER }}
    steps:
      - uses: actions/checkout@v7
        with:
          # A pull request is a merge commit, and the summary compares it with its first parent.
          fetch-depth: 2
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - run: pip install -e . "shortlist[mongo,html] @ ${{ vars.SHORTLIST_SOURCE }}"
      - run: shortlist run --read-only
      - name: Summarise the pull request
        if: ${{ !cancelled() }}
        run: shortlist report --read-only --since HEAD^ --format markdown >> "$GITHUB_STEP_SUMMARY"
