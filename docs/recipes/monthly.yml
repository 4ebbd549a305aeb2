# Copy to .github/workflows/monthly.yml. The protocol needs `ledger: {git: origin}`, `data.test_last` and
# `frozen: previous`. Commit runs/ after the first `run --final`: it holds the live model, and the rows too.
name: monthly

on:
  schedule:
    - cron: "0 6 3 * *" # the third of each month, once the last month's rows are committed
  workflow_dispatch:

permissions:
  contents: write # to push the study and the ledger's branch

concurrency: monthly

env:
  PROTOCOL: study.yaml
  DATA: rows.csv
  STUDY: runs/study # runs/ and the protocol's name

jobs:
  cycle:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install --requirement requirements.txt
      # Decay fails the job, so that someone hears of it, and the model is trained again all the same.
      - run: deliverycli monitor "$PROTOCOL" "$DATA"
      - run: deliverycli run "$PROTOCOL" --final
        id: test
        if: ${{ !cancelled() }}
      - run: deliverycli refit "$PROTOCOL"
        if: ${{ !cancelled() && steps.test.outcome == 'success' }}
      - name: Keep the study, with its note of the rows that were scored
        if: ${{ !cancelled() }}
        run: |
          git add runs
          git diff --cached --quiet || git -c user.name=monthly -c user.email=monthly@example.com commit --message "Run the monthly cycle"
          git push
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: month-${{ github.run_attempt }}
          path: |
            ${{ env.STUDY }}/monitor/
            ${{ env.STUDY }}/report/
            ${{ env.STUDY }}/refit/
