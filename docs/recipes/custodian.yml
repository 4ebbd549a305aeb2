# Copy to .github/workflows/custodian.yml, in a private repository to which only the custodian has access:
# anyone who can write to a repository can read its secrets. Keep the private key as the secret CUSTODIAN_KEY.
# Seal with `ledger: {git: origin}`, and commit handover/ with a requirements.txt of your own beside it.
# When the analyst is done, commit their protocol over handover/study.yaml, and nothing else of theirs.
name: custodian

on: workflow_dispatch

env:
  PROTOCOL: handover/study.yaml

jobs:
  test:
    runs-on: ubuntu-latest
    permissions:
      contents: write # to push to the ledger's branch, and to draft the release
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install --requirement requirements.txt
      - name: Refuse the analyst's code # which would run beside the key
        shell: python
        run: |
          import os, sys, yaml
          with open(os.environ["PROTOCOL"], "rb") as file:
              protocol = yaml.safe_load(file)
          rivals = protocol.get("test", {}).get("compare", [])
          if any(one["model"] == "estimator" for one in protocol["candidates"]) or any("frozen" in one for one in rivals):
              sys.exit("An estimator or a frozen rival can run code. Read it, and test by hand.")
      - run: deliverycli run "$PROTOCOL"
      - name: Test
        env:
          CUSTODIAN_KEY: ${{ secrets.CUSTODIAN_KEY }}
        run: |
          (umask 077 && printenv CUSTODIAN_KEY > "$RUNNER_TEMP/key")
          env -u CUSTODIAN_KEY deliverycli run "$PROTOCOL" --final --key "$RUNNER_TEMP/key"
      # The study and its signed statement, to send back. Unlike an artifact, a draft release does not expire.
      - name: Pack
        if: ${{ !cancelled() }}
        run: tar -czf runs.tar.gz runs
      - name: Keep
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "custodian-$GITHUB_RUN_ID" runs.tar.gz --draft --notes "Unpack beside the protocol."
