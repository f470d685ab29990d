#!/bin/bash
# Usage: test_archive.sh BUILD_FOLDER
# The archive's tests pass on the stand-ins, in a root that has only a shell, its common tools
# and the C and C++ libraries. A skip, a hang and a missing library each fail.
set -euo pipefail
here=$(dirname "$0")

if [ "$1" = --inside ]; then
    for folder in dev proc sys; do
        mkdir "$2/$folder"
        mount --rbind /$folder "$2/$folder"
    done
    exec env -i PATH=/usr/bin:/bin "$(command -v chroot)" "$2" "/any folder/groupcomm-gpu/run" \
        --stand-ins --jobs 2 --logs /tmp/logs
fi

root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
mkdir -p "$root/tmp" "$root/any folder"
"$here/pack.py" "$1" "$root/tmp/archive.tar.gz"
tar xf "$root/tmp/archive.tar.gz" -C "$root/any folder"
unpacked="$root/any folder/groupcomm-gpu"
if find "$unpacked" -name 'libcu*' -o -name 'libnccl*' | grep -v /stand-in/; then
    exit 1
fi

# The rows that need it do not run on the stand-ins.
env -C / LD_LIBRARY_PATH="$unpacked/build/lib:$unpacked/lib" PYTHONPATH="$unpacked/build/python" \
    python3 -c 'import groupcomm'
test -f "$unpacked/build/python/groupcomm/_torch/cuda.py"

# shellcheck disable=SC2046 # The names are meant to split into words.
base=(/bin/sh /bin/bash $(type -P awk cat chmod cut dirname env grep gzip head mkdir mktemp nproc rm \
    sed sh tail timeout wc) $(c++ -print-file-name=libstdc++.so.6 | xargs realpath -s))
{ printf '%s\n' "${base[@]}" && ldd "${base[@]}" | grep -o '[[:space:]]/[^ ]*' | tr -d ' \t'; } |
    sort -u | xargs cp --parents --dereference --target-directory "$root"
# Some of Debian's libraries still name these parts of the C library.
for part in libdl.so.2 libpthread.so.0 librt.so.1; do
    cp --parents --dereference "$(realpath -s "$(cc -print-file-name=$part)")" "$root"
done
"$here/../../support/with-hosts" 0 "$0" --inside "$root"

cat >"$unpacked/tests.list" <<'END'
add_test sound gpu true
add_test skips gpu sh -c 'echo "skipped: no reason"; exit 77'
add_test skips-a-case gpu echo '[  SKIPPED ] some_case'
add_test skips-in-python gpu echo 'OK (skipped=1)'
add_test hangs gpu sh -c 'sleep 600 & sleep 600'
END
if table=$("$unpacked/run" --stand-ins --jobs 4 --limit 5 '^(sound|skips|hangs)'); then
    exit 1
fi
for row in 'sound *passed' 'skips *SKIPPED' 'skips-a-case *SKIPPED' 'hangs *TIMED OUT' \
    'skips-in-python *SKIPPED' '1 passed, 4 failed'; do
    grep -q "^$row" <<<"$table" || { echo "no \"$row\" in: $table" && exit 1; }
done

# NVIDIA's libraries are found in Python's packages, where a damaged one is a failure.
mkdir -p "$root/site/nvidia/nccl/lib"
: >"$root/site/nvidia/nccl/lib/libnccl.so.2"
if table=$(PYTHONPATH=$root/site "$unpacked/run" bench.nccl.one-rank 2>&1); then
    exit 1
fi
grep -q 'site/nvidia/nccl/lib/libnccl.so.2' <<<"$table"
