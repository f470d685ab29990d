#!/bin/bash
# shellcheck disable=SC2016 # Those are for the tasks' shells.
# Usage: test_cgroups.sh BUILD_FOLDER
# Programs under real quotas, of whichever version of cgroups this machine has.
set -euo pipefail
PATH=$1/bin:$1/tests/bin:$(cd "$(dirname "$0")/../support" && pwd):$PATH
export LC_ALL=C GC_TIMEOUT=60
unset OMP_NUM_THREADS OPENBLAS_NUM_THREADS GOTO_NUM_THREADS KUBERNETES_SERVICE_HOST
with-quota $((100 * $(nproc))) true
if [ "$(nproc)" = 1 ]; then
    echo "skipped: there is one CPU" >&2
    exit 77
fi

prints() { # LINES COMMAND...
    local out
    out=$("${@:2}" | sort)
    [ "$out" = "$1" ] || {
        echo "${*:2} printed $out instead of $1" >&2
        exit 1
    }
}

# The idle threads are gone too, and never come back.
prints "1 of 1" with-quota 150 quota-rank threads
prints "2 of 2" with-quota 200 quota-rank threads
prints "2 of 2" with-quota 150 env OPENBLAS_NUM_THREADS=2 quota-rank threads
prints "1 of 1" with-quota 150 with-quota 100 quota-rank threads
# `timeout` stands for a launcher.
prints "1 of 1" with-quota 200 env LOCAL_WORLD_SIZE=2 timeout 60 quota-rank threads

threads=(sh -c 'echo "${OMP_NUM_THREADS-unset}"')
prints 1 with-quota 150 gcrun -n 1 "${threads[@]}"
prints $'1\n1' with-quota 200 gcrun -n 2 --no-bind "${threads[@]}"
prints 5 with-quota 150 env OMP_NUM_THREADS=5 gcrun -n 1 "${threads[@]}"
prints unset with-quota $((100 * $(nproc))) gcrun -n 1 "${threads[@]}"

hash=$(gcrun -n 3 quota-rank sums | awk '$1 == 0 { print $3 }')
ranks() { printf "%s $hash\n" "0 $1" "1 $2" "2 $3"; }
prints "$(ranks rationed rationed rationed)" with-quota 100 gcrun -n 3 quota-rank sums
# As in pods, each has a quota of its own. Only the first's is less than a CPU.
prints "$(ranks rationed free free)" \
    gcrun -n 3 sh -c 'with-quota $((RANK ? 100 : 90)) quota-rank sums'

# With more cores, a pool is left, and a pod's quota is told from its share of the cores.
if [ "$(nproc)" -ge 4 ]; then
    prints "3 of 3" with-quota 300 quota-rank threads
    prints "1 of 1" with-quota 200 env GC_SIZE=2 timeout 60 quota-rank threads
    prints "2 of 2" with-quota 200 env GC_SIZE=2 KUBERNETES_SERVICE_HOST=x \
        timeout 60 quota-rank threads
fi
