#!/bin/bash
# Usage: fuzz.sh libgroupcomm-internal.a [LIBFUZZER OPTION...]
# Builds fuzz_job.c with clang's libFuzzer and sanitizers, and runs it. The archive supplies what
# is not under test. Findings are written to the current folder.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
src=$here/../../src
archive=$1
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

flags=(-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -gline-tables-only)
if ! echo 'int LLVMFuzzerTestOneInput(void) { return 0; }' |
    clang "${flags[@]}" -x c - -o "$work/fuzz" 2>/dev/null; then
    echo "skipped: there is no clang with libFuzzer" >&2
    exit 77
fi
clang "${flags[@]}" -D_GNU_SOURCE -I"$src" -I"$src/../include" "$here/fuzz_job.c" \
    "$src"/driver/{job,groups,epoch,closing,diagnosis,directory,catalogue}.c \
    "$src/control/protocol.c" "$src/task/membership/members.c" "$src/topology/roster.c" "$archive" \
    -o "$work/fuzz"
"$work/fuzz" -max_len=1024 -len_control=0 -timeout=30 "$@"
