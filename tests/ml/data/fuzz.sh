#!/bin/bash
# Usage: fuzz.sh FOLDER SECONDS
# Fuzzes the readers of data and models with libFuzzer. The corpus and any crash stay in FOLDER.
set -euo pipefail
root=$(cd "$(dirname "$0")/../../.." && pwd)
command -v clang >/dev/null || exit 77
mkdir -p "$1/corpus"
cd "$1"

# The target passes no group, so the collectives are never called and need not be linked.
clang -g -O1 -D_GNU_SOURCE -DGROUPCOMM_VERSION='"fuzz"' -I"$root/include" -I"$root/src" \
    -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -o fuzz-input \
    "$root"/tests/ml/data/fuzz_input.c "$root"/src/base/{error,failure}.c \
    "$root"/src/ml/{data/*,linear/{model,model_file,output,vector}}.c \
    -lz -no-pie -Wl,--unresolved-symbols=ignore-all

printf '+1 qid:3 2:0.5 1:-1e-3 # x\r\n\n-1 0:1234567890.1234567\n' >corpus/libsvm
printf '"a, b",label,c\n1,0,"2"\n,,\n3.5,1,-4e2\n' >corpus/csv
printf '# y;a\n1;2\n' >corpus/semicolons
printf '\0\0\x0d\x02\0\0\0\x02\0\0\0\x01\x3f\x80\0\0\x40\0\0\0' >corpus/idx
printf '%s\n' 'solver_type L2R_LR' 'nr_class 3' 'label 1 2 3' 'nr_feature 1' 'bias 1' w \
    '1 2 3' '4 5 6' '# index_base 0' '# positive_class 2' >corpus/model
gzip <corpus/libsvm >corpus/packed
./fuzz-input -seed=1 -max_total_time="$2" -max_len=512 -timeout=20 -verbosity=0 \
    -print_final_stats=1 corpus
