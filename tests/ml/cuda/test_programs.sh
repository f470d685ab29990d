#!/bin/sh
# Usage: test_programs.sh PROGRAM_FOLDER
# With --device gpu on several ranks, gc-bgd reaches the CPU's optimum and the examples learn.
set -eu
programs=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
awk 'BEGIN {
    for (row = 1; row <= 400; row++) {
        printf "%d", row % 3
        for (column = 1; column <= 12; column++)
            if ((row + column) % 4)
                printf " %d:%g", column, sin(row * column) + (column % 3 == row % 3)
        print ""
    }
}' >"$work/rows"
awk '{ print NR % 4 }' "$work/rows" >"$work/weights"

"$programs/gc-bgd" --device gpu --loss squared --data "$work/rows" >/dev/null

objective() {
    "$programs/gcrun" -n 2 "$programs/gc-bgd" --data "$work/rows" --intercept --tolerance 1e-10 \
        --json "$@" | sed -nE 's/.*"objective": *([^,]*),.*/\1/p'
}

for loss in softmax squared "weighted-logistic --positive-class 1" \
    "squared-hinge --l1-ratio 0.5 --lambda 0.01 --free-intercept --weights $work/weights" \
    "softmax --balanced --folds 2 --lambdas 1,0.01"; do
    # shellcheck disable=SC2086 # Some losses have options of their own.
    awk -v cpu="$(objective --loss $loss)" -v gpu="$(objective --loss $loss --device gpu)" \
        'BEGIN { print cpu, gpu; exit !(cpu > 0 && (gpu / cpu - 1) ^ 2 < 1e-18) }'
done

# NCCL takes two ranks on one GPU only if they seem to be on different hosts.
cat >"$work/gcrun" <<'END'
#!/bin/sh
exec "$GCRUN" -n 2 sh -c 'shift 2; NCCL_HOSTID=$$ NCCL_SOCKET_IFNAME=lo exec "$@"' - "$@"
END
chmod +x "$work/gcrun"
export GCRUN="$programs/gcrun"
launcher=$GCRUN
[ "${GC_GPU_TRANSPORT:-}" != nccl ] || launcher=$work/gcrun

train=$(dirname "$0")/../examples/test_training.sh
"$train" "$launcher" "$programs/gc-mlp" small 0.5 --epochs 1 --device gpu
"$train" "$launcher" "$programs/gc-sequence" small 0.3 --epochs 0.5 --batch 32 --device gpu
