#!/bin/sh
# Usage: test_example.sh GCRUN EXAMPLE
# Training converges in every mode, with each compression, and when rank 0 is killed halfway.
set -eu
gcrun=$1 example=$2

converges() {
    launch=$1
    shift
    # shellcheck disable=SC2086 # $launch is a list of options.
    report=$("$gcrun" -n 3 $launch "$example" "$@")
    echo "$launch $*: $report"
    echo "$report" | awk -v workers="$workers" '
        $1 == "accuracy" && $2 > 0.9 && $4 == workers { good++ } END { exit good != 1 }'
}

"$example" --kill 4294967296 2>&1 | grep "takes a rank"

workers=3
converges ""
converges "--servers 2"
converges "--servers 2" --type dist_async
converges "" --compression 1bit
converges "--servers 1" --compression 2bit
(export GC_KVSTORE_COPIES=2 && converges "--servers 2")
workers=2
converges "--elastic" --compression 2bit --kill 0
converges "--elastic --servers 2" --compression 1bit --kill 0
converges "--elastic --servers 1" --kill 1
