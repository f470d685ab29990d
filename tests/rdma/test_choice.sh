#!/bin/bash
# Usage: test_choice.sh BIN
# In the guest: which provider a job on three hosts gets, and what the log and gc-info say of it.
set -euo pipefail
PATH=$1:$PATH
export GC_LOG=info

# The command must succeed, and print the text.
expect() {
    local output
    output=$("${@:2}" 2>&1) && grep -F "$1" <<<"$output" && return
    printf '%s\n' "$output" "\"${*:2}\" failed, or did not print \"$1\""
    return 1
}

# The argument is shell code that task 2 runs first.
job() {
    timeout 120 gcrun -n 3 bash -c "[ \$GC_TASK_ID != 2 ] || { ${1:-:}; }
        GC_HOST=host-\$GC_TASK_ID exec gc-bench -b 8 -e 2M -f 512"
}

expect "provider verbs on rxe0" gc-info
expect "provider verbs serves rxe0" job
expect "provider verbs serves rxe0" env FI_PROVIDER=verbs bash -c "$(declare -f job); job"
expect "provider verbs on rxe0" env FI_PROVIDER=shm GC_PROVIDER=auto gc-info
expect "because ulimit -l is below 1 GiB" bash -c "ulimit -l 8192 && gc-info"
expect "not the provider verbs: task 2 does not offer it" job "export GC_PROVIDER=tcp"

ip link add name plain0 up type dummy
ip address add 10.99.0.1/24 dev plain0
export GC_INTERFACE=plain0
expect "because verbs failed a trial here" gc-info
expect "not the provider verbs: a trial between tasks" job
export GC_INTERFACE=roce0
expect "provider verbs serves rxe0" job
