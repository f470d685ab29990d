#!/bin/sh
# Usage: test_errors.sh GC_BGD STAND_IN_FOLDER
# Each reason for having no GPU is an error that names it.
set -eu
bgd=$1 stand_in=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
printf '1 1:1\n-1 2:1\n' >"$work/rows"

# expect PATTERN [VARIABLE=VALUE...]
expect() {
    pattern=$1
    shift
    status=0
    env "$@" "$bgd" --device gpu --data "$work/rows" 2>"$work/said" || status=$?
    cat "$work/said"
    test $status = 1
    grep -Eq "$pattern" "$work/said"
}

# The real module, with the real libraries.
expect "driver is not installed|no CUDA-capable device" CUDA_VISIBLE_DEVICES=-1

mkdir "$work/damaged"
: >"$work/damaged/libcudnn.so.9"
expect "module did not load.*libcudnn" LD_LIBRARY_PATH="$work/damaged:${LD_LIBRARY_PATH:-}"
: >"$work/damaged/libgroupcomm-cuda.so"
expect "module did not load.*libgroupcomm-cuda" LD_LIBRARY_PATH="$work/damaged"

expect "no CUDA-capable device" LD_LIBRARY_PATH="$stand_in" CUDA_VISIBLE_DEVICES=-1
expect "driver is for CUDA 11.4, but" LD_LIBRARY_PATH="$stand_in" STAND_IN_DRIVER=11040
expect "driver is not installed" LD_LIBRARY_PATH="$stand_in" STAND_IN_DRIVER=0
expect "compute capability 7, but" LD_LIBRARY_PATH="$stand_in" STAND_IN_TURING=1
