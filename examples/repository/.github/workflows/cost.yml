name: cost

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  # A repository variable that says where to install prequent from.
  PREQUENT: ${{ vars.PREQUENT }}

jobs:
  gate:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # The pull request merged into its base, and the parents of that merge.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: ': "${PREQUENT:?Set the repository variable PREQUENT, as the README says}"'
      - run: pip install -r benchmarks/requirements.txt -e .
      - run: prequent check adapter.py:Ridge --model ridge
      # The event's base.sha can be older, and others' commits would then be charged to this one.
      - run: prequent cost adapter.py:Ridge --model model.toml --against HEAD^1

  history:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install asv virtualenv
      - run: asv machine --yes
      # Runners differ, so the commits that are charted together are measured together.
      - run: git rev-list --first-parent -n 5 main > commits.txt
      - run: asv run --show-stderr HASHFILE:commits.txt
      - run: asv publish
      - uses: actions/upload-artifact@v4
        with:
          name: cost-history
          path: .asv/html
          include-hidden-files: true
