name: statemark
description: Check workflows, find drift, and show reviewers what changed in the machines.
branding:
  icon: git-pull-request
  color: blue

inputs:
  install:
    description: A pip requirement for statemark. By default, the action's own copy.
    default: ""
  working-directory:
    description: The project's folder in the checkout.
    default: .
  fail-on-risky:
    description: If `true`, a risky change fails the job.
    default: "false"
  comment:
    description: If `true`, keep one comment on the pull request up to date.
    default: "true"
  token:
    description: The token that writes the comment.
    default: ${{ github.token }}

# The checkout is untrusted. Python's -I keeps it off the import path, values
# reach the scripts only through the environment, and quote.sed guards the log.
runs:
  using: composite
  steps:
    - id: install
      name: Install statemark
      shell: bash
      env:
        REQUIREMENT: ${{ inputs.install }}
      run: |
        cd "$(mktemp -d "$RUNNER_TEMP/statemark.XXXXXX")"
        if ! python3 -I -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
          echo "::error::statemark needs Python 3.11 or later. Run actions/setup-python first."
          exit 1
        fi
        python3 -I -m venv venv
        venv/bin/python -I -m pip install --quiet --disable-pip-version-check -- "${REQUIREMENT:-$GITHUB_ACTION_PATH}"
        echo "python=$PWD/venv/bin/python" >> "$GITHUB_OUTPUT"

    - id: check
      name: Check the workflows
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.install.outputs.python }}
      run: |
        "$PYTHON" -I -m statemark_cli check --format github 2>&1 |
          sed -E -f "$GITHUB_ACTION_PATH/action/quote.sed"

    - id: drift
      name: Check the generated files
      if: ${{ !cancelled() && steps.install.outcome == 'success' }}
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.install.outputs.python }}
      run: |
        # The step before has annotated the workflows' own mistakes.
        "$PYTHON" -I -m statemark_cli compile --check --format github 2>&1 |
          sed -E '/^::[a-z]+ [^:]*title=(drift|name-clash)::/!s/^:://' |
          sed -E -f "$GITHUB_ACTION_PATH/action/quote.sed"

    - id: base
      name: Fetch the base
      if: ${{ !cancelled() && steps.install.outcome == 'success' }}
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
        PULL_HEAD: ${{ github.event.pull_request.head.sha }}
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
      run: |
        # The event's base can lag behind the one that GitHub's trial merge was made on.
        parents=$(git cat-file commit HEAD | sed -n '/^$/q; s/^parent //p' | xargs)
        if [[ -n $PULL_HEAD && $parents == *" $PULL_HEAD" ]]; then
          BASE=${parents%% *}
        elif [[ -n $PULL_HEAD ]]; then
          BASE=$(git merge-base "$BASE" HEAD 2> /dev/null || echo "$BASE")
        elif [[ $BASE =~ ^0*$ ]]; then # a new branch, or an event with no base
          BASE=refs/heads/$DEFAULT_BRANCH
        fi
        if [[ $BASE == refs/* ]] || ! git cat-file -e "$BASE^{commit}" 2> /dev/null; then
          options=(--quiet --no-tags --no-recurse-submodules)
          if [[ $(git rev-parse --is-shallow-repository) == true ]]; then
            options+=(--depth=1)
          fi
          if ! git fetch "${options[@]}" origin "$BASE"; then
            echo "::warning::Can't fetch the base. Give actions/checkout 'fetch-depth: 0'."
            exit 0
          fi
          BASE=$(git rev-parse FETCH_HEAD)
        fi
        echo "commit=$BASE" >> "$GITHUB_OUTPUT"

    - id: diff
      name: Compare the machines
      if: ${{ !cancelled() && steps.install.outcome == 'success' }}
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        BASE: ${{ steps.base.outputs.commit }}
        FAIL_ON_RISKY: ${{ inputs.fail-on-risky }}
      run: |
        report=$(mktemp "$RUNNER_TEMP/statemark-diff.XXXXXX")
        status=1
        if [[ -n $BASE ]]; then
          status=0
          "$PYTHON" -I -m statemark_cli diff "$BASE" --format markdown --fail-on-risky > "$report" 2> "$report.log" || status=$?
          sed -E -f "$GITHUB_ACTION_PATH/action/quote.sed" "$report.log"
        fi
        problem="A change is risky. See the job summary."
        if [[ ! -s $report ]]; then
          # An earlier comment must not go on describing code that has changed.
          problem="The machines could not be compared. See the job's log."
          printf '<!-- statemark diff -->\n%s\n' "$problem" > "$report"
        fi
        cat "$report" >> "$GITHUB_STEP_SUMMARY"
        echo "report=$report" >> "$GITHUB_OUTPUT"
        if [[ $status != 0 && $FAIL_ON_RISKY != false ]]; then
          echo "::error::$problem"
          exit 1
        elif [[ $status != 0 ]]; then
          echo "::warning::$problem"
        fi

    - id: comment
      name: Comment on the pull request
      if: ${{ !cancelled() && steps.diff.outputs.report && inputs.comment == 'true' && github.event.pull_request.number }}
      shell: bash
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        REPORT: ${{ steps.diff.outputs.report }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
        PROJECT: ${{ inputs.working-directory }}
        TOKEN: ${{ inputs.token }}
      run: |
        "$PYTHON" -I "$GITHUB_ACTION_PATH/action/comment.py"
