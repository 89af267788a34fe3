name: crossfix
description: Turn an issue into a draft pull request with a tested patch, on a model that you host.
branding: {icon: git-pull-request, color: green}

inputs:
  base-url:
    description: The model server's OpenAI-compatible URL. The runner must be able to reach it.
    required: true
  model:
    description: The model's name. Leave it out if the server has only one.
    default: ""
  api-key:
    description: The model server's key, if it needs one.
    default: ""
  issue-url:
    description: The issue to fix.
    default: ${{ github.event.issue.html_url }}
  repo:
    description: The checkout, or a subfolder of it.
    default: "."
  settings:
    description: Further settings, as the text of a YAML file.
    default: ""
  token:
    description: Reads the issue, pushes the branch and opens the pull request.
    default: ${{ github.token }}

outputs:
  status:
    description: verified, unverified, no_patch or interrupted.
    value: ${{ steps.fix.outputs.status }}
  pull-request:
    description: The draft pull request's URL, if there is one.
    value: ${{ steps.fix.outputs.pull-request }}
  run:
    description: The run's folder.
    value: ${{ steps.fix.outputs.run }}

runs:
  using: composite
  steps:
    # Kept off PATH, so that the project's tests use the Python that the workflow set up.
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    - id: install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # It looks for libpython where GitHub's own runners keep it, unless it is told.
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$PYTHON" -m venv "$RUNNER_TEMP/crossfix"
        "$RUNNER_TEMP/crossfix/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
        ln -sfn "${PYTHON%/bin/*}/lib" "$RUNNER_TEMP/crossfix/python-lib"

    # Ubuntu forbids the user namespaces that the sandbox needs. This machine is thrown away.
    - id: namespaces
      if: runner.environment == 'github-hosted'
      shell: bash
      run: sudo sysctl --ignore --write kernel.apparmor_restrict_unprivileged_userns=0

    # Inputs arrive as variables, so no shell ever parses them. crossfix reads the issue itself.
    - id: fix
      shell: bash
      env:
        ISSUE_URL: ${{ inputs.issue-url }}
        REPO: ${{ inputs.repo }}
        SETTINGS: ${{ inputs.settings }}
        CROSSFIX_BASE_URL: ${{ inputs.base-url }}
        CROSSFIX_MODEL: ${{ inputs.model }}
        CROSSFIX_API_KEY: ${{ inputs.api-key }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        work=$(mktemp -d "$RUNNER_TEMP/crossfix-XXXXXX")
        printf '%s\n' "$SETTINGS" > "$work/settings.yaml"
        echo "run=$work/run" >> "$GITHUB_OUTPUT"

        # Last, so that the libraries of the workflow's own Python still come first.
        export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$RUNNER_TEMP/crossfix/python-lib"

        # git is given the token for this server alone, and stores it nowhere.
        # shellcheck disable=SC2016
        helper='!f() { echo username=x-access-token; echo "password=$GITHUB_TOKEN"; }; f'
        export GIT_CONFIG_COUNT=2
        export GIT_CONFIG_KEY_0=credential.helper GIT_CONFIG_VALUE_0=
        export GIT_CONFIG_KEY_1="credential.$GITHUB_SERVER_URL.helper" GIT_CONFIG_VALUE_1="$helper"

        # The runner would obey a `::command::` in the text of an issue or a model.
        pause=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
        echo "::stop-commands::$pause"
        code=0
        { "$RUNNER_TEMP/crossfix/bin/crossfix" fix --pr --json --repo "$REPO" --out "$work/run" \
          --config "$work/settings.yaml" -- "$ISSUE_URL" > "$work/result.json"; } 2>&1 || code=$?
        echo "::$pause::"

        jq -r '"status=\(.status)", "pull-request=\(.pull_request // "")"' \
          "$work/result.json" >> "$GITHUB_OUTPUT"
        exit "$code"
