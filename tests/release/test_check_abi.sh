#!/bin/bash
# Usage: test_check_abi.sh SOURCE_DIR
# Records a small release, and runs the ABI check on one change to it at a time.
set -euo pipefail
check=$1/.ci/check-abi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/released/include/gc"
cp "$1/include/gc/export.h" "$work/released/include/gc"
cd "$work/released"

cat >include/gc/api.h <<'END'
#include <gc/export.h>
#define GC_ANY (-1)
typedef struct gc_handle gc_handle;
typedef enum gc_kind { GC_FIRST = 1, GC_LAST = 2 } gc_kind;
typedef enum gc_unused { GC_UNUSED = 1 } gc_unused;
typedef struct gc_options {
    size_t struct_size;
    int rank;
    int size;
    gc_kind kind;
    const char *name;
    bool last;
    GC_SKIP_PADDING;
} gc_options;
typedef struct gc_unreached { size_t struct_size; int64_t count; } gc_unreached;
GC_EXPORT void gc_open(gc_handle *handle, const gc_options *options);
GC_EXPORT void gc_close(int code);
END
cat >code.c <<'END'
#include <gc/api.h>
struct gc_handle { int secret; };
void gc_open(gc_handle *handle, const gc_options *options) { handle->secret = !options; }
void gc_close(int code) {}
END
echo 'OLD { global: gc_open; gc_close; local: *; }; NEW { global: gc_*; } OLD;' >symbols.map
echo '-Wl,-soname,lib.so.0' >flags

build() {
    gcc -g -shared -fPIC -Iinclude code.c @flags -Wl,--version-script=symbols.map -o libgroupcomm.so
    cp libgroupcomm.so libgroupcomm-ml.so
}

# Usage: change SED_SCRIPT
change() {
    rm -rf "$work/changed"
    cp -r "$work/released" "$work/changed"
    cd "$work/changed"
    sed -i "$1" include/gc/api.h code.c symbols.map flags
    ! diff -r . "$work/released" >/dev/null || { echo "$1 changes nothing" && exit 1; }
    build
}

allowed() {
    change "$1"
    "$check" . . || { echo "$1 should be allowed" && exit 1; }
}

# Usage: refused SED_SCRIPT WORDS [OPTION]
refused() {
    change "$1"
    if report=$("$check" "${@:3}" . . 2>&1) || [[ $report != *"$2"* || $report = *Traceback* ]]; then
        echo "$1 should be refused with \"$2\", but got: $report"
        exit 1
    fi
}

build
if "$check" . . 2>/dev/null; then
    echo "it passed without a record"
    exit 1
fi
"$check" --record . .
"$check" . .

append='s/GC_SKIP_PADDING;/& int more; char name_of_more[4];/'
add='s/^GC_EXPORT void gc_close.*/& GC_EXPORT void gc_new(void);/; s/^void gc_close.*/& void gc_new(void) {}/'
swap='s/int rank;/int size;/; t; s/int size;/int rank;/'

allowed "$append"
allowed 's/int64_t count;/& gc_kind more[2]; struct gc_options *next;/'
allowed "$add"
allowed 's/GC_LAST = 2/&, GC_LATER = 3/'
allowed 's/^#define GC_ANY.*/&\n#define GC_MORE 1\ntypedef struct gc_more { int x; } gc_more;/'
allowed 's/int secret;/double first; long secret;/'

refused '/void gc_close/d' "gc_close"
refused '/^void gc_close/d' "1 Removed function symbol"
refused 's/int code/long code/' "gc_close"
refused "$swap" "offset changed"
refused "$append; $swap" "offset changed"
refused 's/int rank;/float rank;/' "float"
refused 's/int rank;/int id;/' "gc_options.id"
refused '/bool last;/d' "last"
refused 's/bool last;/& bool small;/' "gc_options.small is within the 40 bytes"
refused 's/gc_kind kind;/& int small;/' "gc_options.small is within the 40 bytes"
refused 's/GC_SKIP_PADDING;/& bool small;/' "gc_options gains padding"
refused 's/int64_t count;/double count;/' "gc_unreached"
refused 's/GC_LAST = 2/GC_BETWEEN, GC_LAST/' "GC_LAST"
refused 's/GC_UNUSED = 1/GC_UNUSED = 2/' "GC_UNUSED"
refused 's/GC_FIRST = 1,//' "GC_FIRST"
refused 's/(-1)/(-2)/' "GC_ANY"
refused 's/^#define GC_ANY.*/&\nenum { GC_LOOSE };/' "GC_LOOSE"
refused 's/so\.0/so.1/' "SONAME"
refused 's/gc_close; //' "gc_close@@OLD"
refused "$add; s/gc_close; /&gc_new; /" "gc_new is new"

refused "$swap" "offset changed" --record
diff -r .ci "$work/released/.ci"
