# Copy to .github/workflows/custodian.yml, in the repository that holds the handed-over folder.
# Seal with `ledger: {git: origin}`. Keep the private key as the secret CUSTODIAN_KEY of an environment
# named custodian, with the custodian as its required reviewer, so that no job gets it unseen.
name: custodian

on: workflow_dispatch

env:
  PROTOCOL: study.yaml
  STUDY: runs/study # runs/ and the protocol's name

jobs:
  test:
    runs-on: ubuntu-latest
    environment: custodian
    permissions:
      contents: write # to push to the ledger's branch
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
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: runs-${{ github.run_attempt }}
          path: runs/
