#!/bin/sh
# Usage: GC_GPU_TRANSPORT=staged|nccl test_benches.sh GCRUN GC_BENCH [BENCH_NCCL]
# The benchmarks check their own results on device memory, and fail if one is wrong.
set -eu
two_ranks=$(dirname "$0")/two-ranks
path="with NCCL"
[ "$GC_GPU_TRANSPORT" = nccl ] || path="without NCCL"

for options in '-O allreduce --in-place' '-O reduce-scatter -d bfloat16' '-O gather -r 1' \
    '-O allgather --in-place' '-O alltoall' '-O barrier'; do
    # shellcheck disable=SC2086
    report=$(GC_LOG=info "$two_ranks" "$1" "$2" --device gpu -b 0 -e 4K -f 64 -n 1 -w 0 --json \
        $options 2>&1) || { echo "$report" && exit 1; }
    echo "$report" | grep "rank 1 .*$path"
    echo "$report" | grep '"device": "gpu".*"wrong": 0}$'
done
if [ -n "${3:-}" ] && [ "$GC_GPU_TRANSPORT" = nccl ]; then
    report=$("$two_ranks" "$1" "$3" 0.004)
    echo "$report" | grep '^ *4096 '
fi
