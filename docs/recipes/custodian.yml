# Copy to .github/workflows/custodian.yml, in the repository that holds the handed-over folder.
# Seal with `ledger: {git: origin}`. Keep the private key as the secret CUSTODIAN_KEY of an environment
# named custodian, with the custodian as its required reviewer, so that no job gets it unseen.
name: custodian

on: workflow_dispatch

env:
  PROTOCOL: study.yaml

jobs:
  test:
    runs-on: ubuntu-latest
    environment: custodian
    permissions:
      contents: write # to push to the ledger's branch, and to draft the release
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install --requirement requirements.txt
      - run: deliverycli run "$PROTOCOL"
      - name: Test
        env:
          CUSTODIAN_KEY: ${{ secrets.CUSTODIAN_KEY }}
        run: |
          (umask 077 && printenv CUSTODIAN_KEY > "$RUNNER_TEMP/key")
          env -u CUSTODIAN_KEY deliverycli run "$PROTOCOL" --final --key "$RUNNER_TEMP/key"
      # The study and its signed statement, to send back. Unlike an artifact, a draft release
      # does not expire, and only those with write access see it.
      - name: Pack
        if: ${{ !cancelled() }}
        run: tar -czf runs.tar.gz runs
      - name: Keep
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "custodian-$GITHUB_RUN_ID" runs.tar.gz --draft --notes "Unpack beside the protocol."
