#!/bin/bash
# Usage: fuzz.sh LIBGROUPCOMM FOLDER SECONDS
# Fuzzes the safetensors reader with libFuzzer. The corpus and any crash stay in FOLDER.
set -euo pipefail
root=$(cd "$(dirname "$0")/../../.." && pwd)
command -v clang >/dev/null || exit 77
# A library built with gcc's sanitizers cannot be loaded beside clang's.
if ldd "$1" | grep 'lib[at]san' >/dev/null; then exit 77; fi
mkdir -p "$2/corpus"

# Loading calls no kernel, so those are left out: they are slow to compile with instrumentation.
clang -g -O1 -D_GNU_SOURCE -I"$root/include" -I"$root/src" -fsanitize=fuzzer,address,undefined \
    -fno-sanitize-recover=all -o "$2/fuzz" "$root/tests/ml/tensor/fuzz_safetensors.c" \
    "$root"/src/ml/tensor/{safetensors_load,checkpoint,tensor,copy,operands}.c \
    "$root"/src/ml/context/{context,buffer,cpu,gpu,blas_threads}.c \
    "$1" -Wl,-rpath,"$(dirname "$1")" -ljansson -lopenblas \
    -no-pie -Wl,--unresolved-symbols=ignore-all

entry() {
    printf '"%s":{"dtype":"%s","shape":[%s],"data_offsets":[%s]}' "$@"
}
cd "$2"
printf '{%s,%s}\n123456789' "$(entry a F32 2,1 0,8)" "$(entry b BOOL '' 8,9)" >corpus/two
printf '{"__metadata__":{"k":"v"},%s}\n' "$(entry e I64 0,4294967296 0,0)" >corpus/empty
printf '{%s}\n1234' "$(entry '\u00e9' BF16 1,1,1,1,1,1,1,2 0,4)" >corpus/deep
./fuzz -seed=1 -max_total_time="$3" -max_len=512 -timeout=20 -verbosity=0 -print_final_stats=1 corpus
