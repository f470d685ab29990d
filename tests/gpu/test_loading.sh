#!/bin/sh
# Usage: test_loading.sh PROBE LIBRARY [MODULE STAND_INS]
# The module is found beside a library that has moved, and whatever is missing is named.
set -eu
probe=$1
moved=$(mktemp -d)
trap 'rm -rf "$moved"' EXIT
cd "$moved"
mkdir lib
cp -L "$2" lib

# Usage: expect PATTERN [MORE LIBRARY FOLDERS]
expect() {
    said=$(LD_LIBRARY_PATH=lib${2:+:$2} CUDA_VISIBLE_DEVICES='' "$probe")
    echo "$said" | grep -q "$1" || { echo "expected \"$1\", but got: $said" && exit 1; }
}

needed=$(readelf -d lib/*)
if echo "$needed" | grep -i 'NEEDED.*\(cuda\|nccl\)'; then
    exit 1
fi
expect 'GC_ERR_DEVICE .*did not load .*lib/libgroupcomm-nccl.so: cannot open'
[ $# -gt 2 ] || exit 0

cp "$3" lib
expect 'GC_OK' "$4"
expect 'GC_ERR_DEVICE .*no GPU can be used: no \(NVIDIA driver\|CUDA-capable device\)'
# Under another name, the module needs a library that is nowhere.
LC_ALL=C sed 's/libnccl\.so\.2/libnccl.so.X/' "$3" >lib/libgroupcomm-nccl.so
expect 'GC_ERR_DEVICE .*did not load (libnccl.so.X: cannot open'
