#!/bin/sh
# Usage: test_restarts.sh GCRUN VICTIM EARLY_HEIR
# gcrun replaces lost servers if it is told of two copies, and blames the first if that was in vain.
set -eux
gcrun=$1 victim=$2 early_heir=$3
folder=$(mktemp -d)
trap 'cat "$folder/errors"; rm -r "$folder"' EXIT

launch() {
    "$gcrun" -n 1 --servers 2 --elastic "$@" 2>"$folder/errors"
}

export GC_KVSTORE_COPIES=2
report=$(launch --restarts 4 "$victim" "$folder" 1 2 3 4)
[ "$report" = "sum 4" ]
grep -q "task 6 replaces it (restart 4 of 4)" "$folder/errors"
# A replacement takes up the running profile, and leaves the finished one alone.
grep -q '"update"' "$folder/rank0_after.json"
grep -q '"update"' "$folder/rank0_before.json"

"$gcrun" -n 1 --servers 3 --elastic --restarts 1 "$early_heir" "$folder" 2>"$folder/errors"

status=0
launch --restarts 1 env GC_KVSTORE_COPIES=1 "$victim" "$folder" 2 || status=$?
[ $status -eq 137 ]
grep -q "server 1 (task 2) is lost" "$folder/errors"
tail -n 1 "$folder/errors" | grep -q "task 2 was killed by signal 9"

# The worker's exit may be seen first, and take the restart. Its replacement is then turned away.
# shellcheck disable=SC2016 # The tasks expand these.
linger='[ "$GC_TASK_ID" != 3 ] || exec sleep 60
GC_KVSTORE_COPIES=1 "$0" "$@" || { own=$?; [ "$GC_TASK_ID" != 2 ] || sleep 0.3; exit $own; }'
status=0
launch --restarts 1 sh -c "$linger" "$victim" "$folder" 2 || status=$?
[ $status -eq 137 ]

# Nor does the only worker's death become a success because its servers then finish.
# shellcheck disable=SC2016 # The tasks expand these.
late='[ "$GC_TASK_ID" != 3 ] || exec sleep 60
exec "$0" "$@"'
for _ in 1 2 3; do
    status=0
    launch --restarts 1 sh -c "$late" "$victim" "$folder" 0 || status=$?
    [ $status -eq 137 ]
done

# Workers that make nothing of the loss still decide the job's status.
# shellcheck disable=SC2016 # The tasks expand these.
shrug='GC_KVSTORE_COPIES=1 "$0" "$@" || [ "$DMLC_ROLE" = worker ]'
launch --restarts 1 sh -c "$shrug" "$victim" "$folder" 2

unset GC_KVSTORE_COPIES
launch --restarts 1 sh -c "$shrug" "$victim" "$folder" 2
[ "$(grep -c "replaces it" "$folder/errors")" -eq 0 ]
