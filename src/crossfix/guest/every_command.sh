# Read by the bash that runs a test. A command of the script that fails makes the test fail, in a
# pipe too, unless the script handles that: with `||`, `if`, a look at the status or a final `grep`.
# It only takes notes. `set -e` or `pipefail` would change what the script's own conditions mean.
unset BASH_ENV
set -ET

# Before each command. The arguments: its file, line and text, then the last pipe's statuses.
_crossfix_step() {
    local IFS=" "
    local failure=${_crossfix_failure-} statuses=" ${*:4} " lines
    # 141: the reader, such as `head`, had seen enough. `grep` may be looking for an error's message.
    if [[ $statuses != "${_crossfix_statuses-}" && ${statuses// 141/} == *[1-9]*' 0 ' &&
        ${_crossfix_line-} && ${_crossfix_command#[ef]} != grep\ * ]]; then
        mapfile lines <"$0"
        [[ ${lines[_crossfix_line - 1]-} == *'||'* ]] || failure="a pipe in line $_crossfix_line failed"
    fi
    if [[ $failure && $3 != *'$?'* && $3 != *PIPESTATUS* ]]; then
        echo "[$failure, and every command of a test counts]" >>"$JUNIT_DIR/.failed"
    fi
    _crossfix_failure= _crossfix_line= _crossfix_command=$3 _crossfix_statuses=$statuses
    [[ $1 != "$0" ]] || _crossfix_line=$2
}

trap : EXIT # So that the last command has a next one.
trap '[[ ${BASH_SOURCE-} != "$0" ]] || _crossfix_failure="line $LINENO failed"' ERR
trap '{ _crossfix_step "${BASH_SOURCE-}" $LINENO "$BASH_COMMAND" "${PIPESTATUS[@]}"; } 2>/dev/null' DEBUG
