# Read by the bash that runs a test. A command of the script that fails makes the test fail, in a
# pipe too, unless the script handles that: with `||`, `if` or a look at the status.
unset BASH_ENV
set -ET -o pipefail

_crossfix_failed() {
    _crossfix_excused=
    if [[ $1 == 141 && $2 -gt 1 ]]; then
        _crossfix_excused=yes # The reader of a pipe, such as `head`, had seen enough.
        set +e
    elif [[ $3 == "$0" ]]; then
        _crossfix_failure="line $4 exited $1"
    fi
}

_crossfix_next() {
    if [[ $1 != *'$?'* && $1 != *PIPESTATUS* ]]; then
        echo "[$_crossfix_failure, and every command of a test counts]" >>"$JUNIT_DIR/.failed"
    fi
    _crossfix_failure=
}

trap '[[ $? != 141 || ! ${_crossfix_excused-} ]] || exit 0' EXIT
trap '_crossfix_failed $? ${#PIPESTATUS[@]} "${BASH_SOURCE-}" $LINENO' ERR
trap '[[ ! ${_crossfix_failure-} || ${FUNCNAME-} == _crossfix_* ]] || _crossfix_next "$BASH_COMMAND"' DEBUG
