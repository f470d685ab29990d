#!/bin/bash
# Usage: test_training.sh GCRUN PROGRAM small|full ACCURACY [ARGUMENT...]
# Trains on RANKS (2) ranks. The program itself fails if their weights come to differ.
set -euo pipefail
export LC_ALL=C
data=${FASHION_MNIST:-/usr/share/datasets/fashion-mnist}
[ -d "$data" ] || exit 77
if [ "$3" = small ]; then
    data=$(mktemp -d)
    trap 'rm -rf "$data"' EXIT
    "$(dirname "$0")/small_set.sh" "$data"
fi

"$1" -n "${RANKS:-2}" "$2" --data "$data" "${@:5}" |
    awk -v wanted="$4" '{ print; accuracy = $NF } END { exit !(accuracy >= wanted) }'
