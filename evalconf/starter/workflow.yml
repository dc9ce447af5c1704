# The smoke tier blocks every push. The regression tier comments, and never blocks.
name: evals

on:
  push:
  pull_request:
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

env:
  # Name the keys that your models need. A recording in git needs none.
  OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}

jobs:
  smoke:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - name: Install
        run: pip install -r requirements.txt # list evalconf there, and what your targets import
      - uses: actions/cache@v4
        with:
          path: .evalconf
          key: evalconf-smoke-${{ github.run_id }}
          restore-keys: evalconf-smoke-
      - run: evalconf lock --check
      - run: evalconf run --tier smoke

  regression:
    if: github.event_name != 'push'
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - name: Install
        run: pip install -r requirements.txt
      - uses: actions/cache@v4
        with:
          path: .evalconf
          key: evalconf-regression-${{ github.run_id }}
          restore-keys: evalconf-regression-
      - name: Run the regression tier
        id: run
        continue-on-error: true
        env:
          # At night every call is live, so that a provider's silent change shows.
          FRESH: ${{ github.event_name == 'schedule' && '--no-cache' || '' }}
        run: |
          evalconf runs prune --keep 5
          evalconf run --tier regression ${FRESH:+"$FRESH"} --json > run.json
      - name: Write the report
        continue-on-error: true
        run: |
          jq -r '.runs[].id' run.json > ids.txt
          while read -r id; do
            evalconf report "$id" --against baseline --common || evalconf report "$id"
          done < ids.txt > report.md
          xargs --no-run-if-empty evalconf runs export -o runs.jsonl < ids.txt
      - name: Comment
        if: github.event_name == 'pull_request'
        continue-on-error: true # a fork's token may not write
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          head -c 65000 report.md |
            gh pr comment "$NUMBER" --edit-last --create-if-none --body-file -
      - uses: actions/upload-artifact@v4
        with:
          name: evalconf-runs # for `evalconf runs import runs.jsonl`
          path: runs.jsonl
