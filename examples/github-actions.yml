# Copy to .github/workflows/ in your planner's repository. It expects a requirements.txt that
# installs ipad-drive, a suite.yaml, and a baseline.json made with --update-baseline.
name: Scenario gate
on: pull_request
permissions:
  contents: read

jobs:
  regress:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: pip install -r requirements.txt

      # Status 1 means that the planner got worse, and 3 that some route has no valid result.
      - name: Run the suite
        run: ipad regress suite.yaml --planner cruise:Cruise --baseline baseline.json --out gate

      - name: Show the summary on the job's page
        if: ${{ !cancelled() && hashFiles('gate/summary.md') != '' }}
        run: cat gate/summary.md >> "$GITHUB_STEP_SUMMARY"

      - name: Keep the report, its videos and junit.xml
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: scenario-gate
          path: gate
