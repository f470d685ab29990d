#!/bin/bash
# Usage: test_pagerank.sh GCRUN PROGRAM SABOTAGED_PROGRAM SERIAL_PROGRAM
set -euo pipefail
gcrun=$1 program=$2 sabotaged=$3
answer=$("$4")
log=$(mktemp)
trap 'rm -f "$log"' EXIT

# expect FINISHERS STORY GCRUN_ARGUMENT...
# That many tasks print the answer, and the program's remarks, each ended by ";", match STORY.
expect() {
    local finishers=$1 story=$2 output remarks
    shift 2
    echo "${TEST_DEATH:-} $*"
    output=$("$gcrun" --elastic "$@" 2>"$log") || output="status $?"
    remarks=$(sed -n 's/^[^ ]*pagerank[^ ]*: //p' "$log" | tr '\n' ';')
    if [[ $output != "$(for ((i = 0; i < finishers; i++)); do echo "$answer"; done)" ||
        ! $remarks =~ ^$story$ ]]; then
        printf 'wanted %s times "%s" and "%s", but got:\n%s\n' "$finishers" "$answer" "$story" \
            "$output" | cat - "$log" >&2
        exit 1
    fi
}
resumed() { echo "resuming from step $1 on $2 tasks;"; }
restarted() { echo "a shard and its copy are both lost: starting again from step 0 on $1 tasks;"; }

diff <("$program") <(echo "$answer")
expect 3 '' -n 3 "$program"
expect 7 '' -n 7 "$program"

expect 2 "$(resumed 50 2)" -n 3 "$program" 0@55
expect 2 "$(resumed 40 2)" -n 3 "$program" 2@49
expect 2 '' -n 3 "$program" 1@0
# Neighbours may go one after the other, since a recovery makes new copies.
expect 1 "$(resumed 20 3)$(resumed 30 2)$(resumed 50 1)" -n 4 "$program" 1@25 2@35 3@55

# All learn of a save before they can learn of a later death, so these deaths come together.
expect 2 "$(resumed 40 2)" -n 4 "$program" 1@40 3@40
expect 2 "$(restarted 2)" -n 4 "$program" 1@40 2@40
expect 2 "$(restarted 2)" -n 4 "$program" 3@40 0@40

# An epoch starts with 6 calls. Ten steps take 20, and a poll, a copy and a vote 4 more.
for call in 123 124 125; do
    TEST_DEATH=1:0:$call expect 2 "$(resumed 40 2)" -n 3 "$sabotaged"
done
# A task that dies in place of its vote has sent its copy, which may or may not have arrived.
TEST_DEATH=1:0:126 expect 2 "$(resumed '[45]0' 2)" -n 3 "$sabotaged"
for call in 151 152; do
    TEST_DEATH=0:0:$call expect 2 "$(resumed 60 2)" -n 3 "$sabotaged"
done
TEST_DEATH=0:0:153 expect 2 "($(resumed 60 2))?" -n 3 "$sabotaged"

# A second death, before each call of the recovery; and that of the task with the only copy.
for call in 1 2 3 4 5 6; do
    TEST_DEATH=3:1:$call expect 2 "($(resumed 40 3))?$(resumed 40 2)" -n 4 "$sabotaged" 1@45
done
TEST_DEATH=2:1:2 expect 2 "$(restarted 2)" -n 4 "$sabotaged" 1@45

# A replacement comes in with the recovery, or at the next save. It then outlives all the others.
joined() { echo "($(resumed "$1" 3)|$(resumed "$1" 2)$(resumed "$2" 3))"; }
TEST_FULL_SIZE=3 expect 3 "$(joined 30 40)" -n 3 --restarts 1 "$sabotaged" 0@35
TEST_FULL_SIZE=2 expect 2 "($(resumed '[1-5]0' '[12]'))+" -n 2 --restarts 2 "$sabotaged" 0@15 1@45

if "$program" 1@soon 2>"$log"; then
    echo "a bad argument went unnoticed" >&2
    exit 1
fi
grep TASK@STEP "$log"
