# Copy to .github/workflows/study.yml. The protocol needs `ledger: {git: origin}`.
name: study

on:
  pull_request:
  push:
    branches: [main]
    tags: ["score-*"]

permissions:
  contents: read

env:
  PROTOCOL: study.yaml
  STUDY: runs/study # runs/ and the protocol's name

jobs:
  freeze:
    if: github.ref_type != 'tag'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install --requirement requirements.txt
      - run: deliverycli run "$PROTOCOL"
      - name: Summarise
        if: ${{ !cancelled() }}
        run: if [ -f "$STUDY/report/report.md" ]; then cat "$STUDY/report/report.md" >> "$GITHUB_STEP_SUMMARY"; fi
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: report
          path: ${{ env.STUDY }}/report/

  score:
    if: github.ref_type == 'tag'
    runs-on: ubuntu-latest
    permissions:
      contents: write # to push to the ledger's branch, and to draft the release
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install --requirement requirements.txt
      - run: deliverycli run "$PROTOCOL" --final
      - name: Summarise
        if: ${{ !cancelled() }}
        run: if [ -f "$STUDY/report/report.md" ]; then cat "$STUDY/report/report.md" >> "$GITHUB_STEP_SUMMARY"; fi
      # The whole study, rows included, so that a reviewer can verify it. Unlike an artifact, a draft release
      # does not expire, and only those with write access see it.
      - name: Pack
        if: ${{ !cancelled() }}
        run: tar -czf runs.tar.gz runs
      - name: Keep
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" runs.tar.gz --draft --notes "Unpack beside the protocol."
