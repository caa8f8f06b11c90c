name: coldspot check
description: Fail the job if LLM requests miss their prompt cache, and say where and why.
inputs:
  paths:
    description: Log files, folders or globs, one on each line.
    required: true
  args:
    description: More flags for `coldspot check`, such as `--max-waste 5`.
    default: ""
  extras:
    description: The extras that the logs need, such as `tables,otlp`.
    default: ""
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install coldspot
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        EXTRAS: ${{ inputs.extras }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/coldspot"
        "$RUNNER_TEMP/coldspot/bin/python" -m pip install --quiet --disable-pip-version-check \
          "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"
    - name: Check the logs
      shell: bash
      # Inputs come as variables, so that no text in them is run.
      env:
        PATHS: ${{ inputs.paths }}
        ARGS: ${{ inputs.args }}
      run: |
        if [ -z "${PATHS//[[:space:]]/}" ]; then
          echo "::error::Name the logs to check, in the input 'paths'."
          exit 2
        fi
        # xargs reads quotes as a shell does, and expands nothing.
        words=$(xargs printf '%s\n' <<< "$ARGS")
        arguments=()
        while read -r word; do
          [ -z "$word" ] || arguments+=("$word")
        done <<< "$words"
        IFS=$'\r\n'
        # shellcheck disable=SC2086  # The paths are split at line ends, and globs are expanded.
        "$RUNNER_TEMP/coldspot/bin/coldspot" check "${arguments[@]}" -- $PATHS
