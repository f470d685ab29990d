#!/bin/sh
# Usage: test_check.sh CHECK_LAYERS
# Runs the layering check on a small tree, with one include at a time.
set -eu
check=$1
tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT

add() {
    mkdir -p "$tree/$(dirname "$1")"
    printf '%s\n' "${2:-}" >"$tree/$1"
}

# expect allowed|refused|cyclic FILE LINE
expect() {
    add "$2" "$3"
    if report=$("$check" "$tree"); then
        verdict=allowed
    elif echo "$report" | grep -q "^$2:1: .* may not include"; then
        verdict=refused
    elif echo "$report" | grep -q "^$2:1: .* is part of a cycle"; then
        verdict=cyclic
    else
        verdict="broken: $report"
    fi
    rm "$tree/$2"
    if [ "$verdict" != "$1" ]; then
        echo "$3 in $2 should be $1, but is $verdict"
        exit 1
    fi
}

if "$check" "$tree" >/dev/null; then
    echo "an empty tree passed"
    exit 1
fi

for header in include/gc/task.h src/base/error.h src/base/log.h src/base/sized.h src/transport/shm/ring.h \
    src/task/group.h src/ml/nn/layer.h tools/arguments.h tools/gcrun/keeper.h examples/bgd/options.h \
    tests/support/check.h; do
    add $header
done

expect allowed src/task/a.c '#include "base/error.h"'
expect allowed src/transport/fabric/a.c '#include "transport/shm/ring.h"'
expect allowed src/base/a.c '#include <gc/task.h>'
expect allowed src/ml/optim/a.c '#include "ml/nn/layer.h"'
expect allowed src/ml/optim/a.c '#include "base/sized.h"'
expect refused tools/gcrun/a.c '#include "base/sized.h"'
expect allowed tools/gc-info/a.c '#include "task/group.h"'
expect allowed tools/gcrun/a.c '#include "../arguments.h"'
expect refused examples/bgd/a.c '#include "../../tools/arguments.h"'
expect allowed bench/reduce/a.c '#include "base/error.h"'
expect refused bench/collectives/a.c '#include "base/error.h"'
expect allowed examples/bgd/a.c '#include "options.h"'
expect allowed examples/bgd/a.c '#include <error.h>'
expect allowed tests/base/a.c '#include "task/group.h"'

expect refused src/base/a.c '#include "task/group.h"'
expect refused src/base/a.h '#  include <task/group.h>'
expect refused src/transport/shm/a.c '#include "../../task/group.h"'
expect refused src/task/a.c '#include "ml/nn/layer.h"'
expect refused src/task/a.c '#include "support/check.h"'
expect refused src/unlisted/a.c '#include "base/error.h"'
expect refused include/gc/a.h '#include "base/error.h"'
expect refused src/ml/nn/a.c '#include "base/log.h"'
expect refused tools/gcrun/a.c '#include "base/error.h"'
expect refused examples/bgd/a.c '#include "ml/nn/layer.h"'
expect refused examples/bgd/a.c '#include "keeper.h"'
expect refused bench/a.c '#include "../src/base/error.h"'

# Private headers, also behind another header.
add src/task/queue/queue_private.h
add src/task/queue/queue.h
expect allowed src/task/queue/a.c '#include "task/queue/queue_private.h"'
expect allowed tests/task/a.c '#include "task/queue/queue_private.h"'
expect allowed src/task/named/a.c '#include "task/queue/queue.h"'
expect refused src/task/named/a.c '#include "task/queue/queue_private.h"'
expect refused src/task/a.c '#include "queue/queue_private.h"'
expect refused tools/gc-info/a.c '#include "task/queue/queue_private.h"'
add src/task/queue/queue.h '#include "queue_private.h"'
expect refused src/task/named/a.c '#include "task/queue/queue.h"'

# Cycles of any length, at any depth, and through a file beside the subfolders.
add src/ml/optim/rule.h '#include "ml/nn/layer.h"'
add src/ml/store/server/round.h '#include "ml/optim/rule.h"'
add src/ml/store/client/call.h '#include "ml/store/server/round.h"'
add src/transport/wait.h
add src/transport/shm/ring.c '#include "transport/wait.h"'
expect cyclic src/ml/nn/a.c '#include "ml/optim/rule.h"'
expect cyclic src/ml/nn/a.c '#include "ml/store/client/call.h"'
expect cyclic src/ml/store/server/a.c '#include "ml/store/client/call.h"'
expect cyclic src/transport/wait.c '#include "transport/shm/ring.h"'
expect allowed src/transport/open.c '#include "transport/shm/ring.h"'
expect allowed src/ml/store/client/a.c '#include "ml/nn/layer.h"'
