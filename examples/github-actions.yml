# Diagnoses a failed build, and publishes the cause in the job summary and on the pull request.
# Requires the repository variable BLACKBOARD_GIT_URL. See docs/ci.md.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions: {}

jobs:
  build:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write # only for the comment step
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false

      - name: Build and test
        id: build
        run: |
          set -o pipefail
          make test 2>&1 | tee "$RUNNER_TEMP/build.log"

      - name: Diagnose the failure
        id: diagnose
        if: failure() && steps.build.outcome == 'failure'
        working-directory: ${{ runner.temp }}
        env:
          BLACKBOARD_GIT_URL: ${{ vars.BLACKBOARD_GIT_URL }}
        run: |
          rustup toolchain install 1.100 --profile minimal
          cargo +1.100 install --locked --git "$BLACKBOARD_GIT_URL" --debug --no-default-features blackboard-cli
          # Exit status 3 means unsolved, and the output still lists any suspects.
          blackboard diagnose build.log --markdown --model none --no-store > diagnosis.md || [ $? -eq 3 ]
          cat diagnosis.md >> "$GITHUB_STEP_SUMMARY"

      # The token of a pull request from a fork is read-only.
      - name: Comment on the pull request
        if: >-
          failure() && steps.diagnose.outcome == 'success' &&
          github.event.pull_request.head.repo.full_name == github.repository
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          PULL_REQUEST_NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$PULL_REQUEST_NUMBER" --body-file "$RUNNER_TEMP/diagnosis.md"
