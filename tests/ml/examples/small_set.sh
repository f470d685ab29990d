#!/bin/bash
# Usage: small_set.sh FOLDER
# Writes the first 2,048 training and 512 test images of Fashion-MNIST.
set -eu
data=${FASHION_MNIST:-/usr/share/datasets/fashion-mnist}
[ -d "$data" ] || exit 77

# Copies an IDX file with COUNT items of BYTES each, for a COUNT that is a multiple of 256.
shorten() {
    local file=$1 header=$2 count=$3 bytes=$4
    {
        gzip -dc "$data/$file" | head -c 4
        printf '\0\0%b\0' "\\x$(printf %02x $((count / 256)))"
        gzip -dc "$data/$file" | head -c $((header + count * bytes)) | tail -c +9
    } | gzip -1 >"$folder/$file"
}

folder=$1
for set in train:2048 t10k:512; do
    shorten "${set%:*}-images-idx3-ubyte.gz" 16 "${set#*:}" 784
    shorten "${set%:*}-labels-idx1-ubyte.gz" 8 "${set#*:}" 1
done
