#!/bin/bash
# Usage: test_install.sh CHECK FOLDER
# The check "setup" installs the build into FOLDER and moves the tree; the others use it there.
set -euo pipefail
export LC_ALL=C
unset LD_LIBRARY_PATH

folder=$2
prefix=$folder/moved
bin=$prefix/$BINDIR
lib=$prefix/$LIBDIR
include=$prefix/$INCLUDEDIR/groupcomm
here=$(cd "$(dirname "$0")" && pwd)
consumer=$here/consumer
export PKG_CONFIG_PATH=$lib/pkgconfig

fail() {
    echo "$*" >&2
    exit 1
}

# Usage: never_says PATTERN COMPLAINT COMMAND...
# Unlike "! COMMAND | grep", it does not pass when the command fails.
never_says() {
    local said
    said=$("${@:3}" 2>&1) || fail "$3 failed: $said"
    ! grep -E -- "$1" <<<"$said" || fail "$2"
}

check_setup() {
    rm -rf "$folder"
    DESTDIR='' "$CMAKE" --install "$BUILD" --prefix "$folder/first"
    mv "$folder/first" "$prefix"
}

loads_moved_library() {
    [[ $(ldd "$1") == *"libgroupcomm.so.${VERSION%%.*} => $prefix/"* ]] ||
        fail "$1 does not load the moved library"
}

check_programs() {
    for name in gcrun gc-bench gc-info gc-bgd gc-broadcast; do
        [[ $("$bin/$name" --version) == *"$VERSION"* ]] || fail "$name has no --version"
        [[ $("$bin/$name" --help) == "Usage: $name "* ]] || fail "$name has no --help"
    done
    loads_moved_library "$bin/gcrun"
    loads_moved_library "$bin/gc-bgd"
}

run_consumers() {
    loads_moved_library "$1/sum"
    [ "$("$bin/gcrun" -n 3 "$1/sum")" = 6 ] || fail "three tasks gave a wrong sum"
    [ "$("$1/sum")" = 1 ] || fail "a task alone gave a wrong sum"
    "$1/ml"
}

check_pkg_config() {
    local out=$folder/pkg-config flags
    mkdir -p "$out"
    [ "$(pkg-config --modversion groupcomm)" = "$VERSION" ] || fail "groupcomm.pc has another version"
    flags=$(pkg-config --cflags --libs groupcomm)
    echo "$flags" | xargs "$CC" -o "$out/sum" "$consumer/sum.c"
    flags=$(pkg-config --cflags --libs groupcomm-ml)
    echo "$flags" | xargs "$CC" -o "$out/ml" "$consumer/ml.c"
    run_consumers "$out"
}

check_find_package() {
    "$CMAKE" -S "$consumer" -B "$folder/cmake" -DCMAKE_PREFIX_PATH="$prefix" -DWANTED="$VERSION"
    "$CMAKE" --build "$folder/cmake"
    run_consumers "$folder/cmake"
    run_static "$folder/cmake/sum-static"
    "$folder/cmake/ml-static"
}

run_static() {
    [[ $(ldd "$1") != *libgroupcomm* ]] || fail "$1 loads a shared groupcomm"
    [ "$("$bin/gcrun" -n 3 "$1")" = 6 ] || fail "three static tasks gave a wrong sum"
}

# Whole archives, so that a name in both, or a library missing from Libs.private, shows.
check_static() {
    pkg-config --static --cflags --libs groupcomm-ml |
        xargs "$CC" -o "$folder/static" "$consumer/sum.c" -Wl,--whole-archive \
            "$lib/libgroupcomm-ml.a" "$lib/libgroupcomm.a" -Wl,--no-whole-archive,--as-needed
    run_static "$folder/static"
}

check_mpi() {
    local mpi=$lib/groupcomm/mpi out=$folder/mpi source=$here/../mpi/actor.c program
    never_says 'mpi' "something could shadow a system's MPI" \
        find "$bin" "$lib" "$include" -mindepth 1 -maxdepth 1 -printf '%f\n'
    mkdir -p "$out"
    MPICH_CC=$CC "$mpi/bin/mpicc" -Wall -Werror -c "$source" -o "$out/actor.o"
    MPICH_CC=$CC "$mpi/bin/mpicc" "$out/actor.o" -o "$out/wrapped"
    "$mpi/bin/mpicxx" -fsyntax-only -Wall -Wextra -Wpedantic -Werror -x c++ "$mpi/include/mpi.h"
    eval "$("$mpi/bin/mpicc" -show "$out/actor.o" -o "$out/shown as text")"
    pkg-config --cflags --libs groupcomm-mpi | xargs "$CC" -o "$out/configured" "$out/actor.o"
    for program in wrapped "shown as text" configured; do
        loads_moved_library "$out/$program"
        [[ $("$bin/gcrun" -n 2 "$out/$program" sum) == *"1 of 2: 3"* ]] || fail "$program is wrong"
    done
    [ "$("$bin/gcrun" --mpi -n 1 printenv LD_PRELOAD)" -ef \
        "$(pkg-config --variable=library groupcomm-mpi)" ] || fail "--mpi takes another library"
    "$CC" -E -P "$mpi/include/mpi.h" | tr '\n;' ' \n' |
        sed -nE '/typedef/d; s/^[^(]*\b(MPI[RX]?_\w+) *(\(.*|$)/\1/p' |
        grep -vxE 'MPI_(SOURCE|TAG|ERROR|Status)' | sort |
        diff - <(nm --dynamic --defined-only --format=just-symbols "$mpi/libmpi.so.12" | sort)
}

check_gpu_modules() {
    "$here/use_gpu_modules.sh" "$bin" "$folder"
}

check_man_pages() {
    local page
    for program in "$bin"/*; do
        page=$(sed 's/\\f[BIR]//g; s/\\-/-/g' "$prefix/$MANDIR/man1/${program##*/}.1")
        [[ $page == *$'.SH NAME\n'"${program##*/} - "[a-z]* ]] || fail "$program has no summary"
        for option in $("$program" --help | grep -oE -- '--[a-z-]+'); do
            [[ $page == *"$option"* ]] || fail "the man page of $program lacks $option"
        done
    done
}

# A parent project on a machine that has only what libgroupcomm itself needs.
check_fetch_content() {
    local work=$folder/fetch
    rm -rf "$work"
    mkdir -p "$work/origin"
    cp -r "$here"/../../{CMakeLists.txt,LICENSE,cmake,include,src,tools,examples,tests} "$work/origin"
    git -C "$work/origin" init --quiet --initial-branch main
    git -C "$work/origin" add .
    git -C "$work/origin" -c user.name=test -c user.email=test@localhost commit --quiet -m Snapshot
    cat >"$work/pkg-config" <<'END'
#!/bin/sh
case "$*" in *cmocka* | *blas* | *hwloc* | *zlib* | *pmix*) exit 1 ;; esac
exec pkg-config "$@"
END
    chmod +x "$work/pkg-config"

    CFLAGS='' PKG_CONFIG_PATH='' "$CMAKE" -S "$here/parent" -B "$work/build" \
        -DURL="file://$work/origin" -DPKG_CONFIG_EXECUTABLE="$work/pkg-config" \
        -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON
    "$CMAKE" --build "$work/build" --parallel "$(nproc)"
    never_says ' -[DOWfgs]' "the parent's flags have changed" \
        grep '"command".*consumer/sum.c' "$work/build/compile_commands.json"
    grep '"command".*src/task/task.c' "$work/build/compile_commands.json" | grep -q -- ' -O2' ||
        fail "the library is not optimised"
    [ "$("$bin/gcrun" -n 3 "$work/build/sum")" = 6 ] || fail "three tasks gave a wrong sum"
    run_static "$work/build/sum-static"
    # It was built without PMIx, and must say so.
    [[ $(PMIX_RANK=0 "$work/build/sum" 2>&1) == *"built without PMIx"* ]] || fail "PMIx is ignored"
}

check_deb() {
    command -v dpkg-shlibdeps || exit 77
    local work=$folder/deb package
    rm -rf "$work"
    "$CPACK" --config "$BUILD/CPackConfig.cmake" -B "$work"
    package=$(echo "$work/groupcomm_${VERSION}_"*.deb)
    for needed in libc6 libfabric1 libsodium libjansson libhwloc libopenblas; do
        [[ $(dpkg-deb --field "$package" Depends) == *"$needed"* ]] || fail "it omits $needed"
    done
    never_says 'libgroupcomm-(cuda|nccl)' "it needs CUDA" dpkg-deb --contents "$package"
    never_says 'cud|nccl|nvidia' "it depends on CUDA" dpkg-deb --field "$package" Depends Recommends
    unshare --mount true || exit 77
    local modules=()
    [ "$GPU_MODULES" = 0 ] || modules=("$work/groupcomm-cuda_${VERSION}_"*.deb)
    unshare --mount "$here/use_deb.sh" "$package" "${modules[@]}"
}

# The names that follow GC_EXPORT in the given headers and in those that they include.
declared() {
    printf '#include <gc/%s>\n' "$@" | "$CC" -E -P -I"$include" -x c - | tr '\n;' ' \n' |
        sed -nE 's/.*visibility\("default"\)\)\)[^(]*\b(gc_\w+) *(\(.*|\[.*|$)/\1/p' | sort -u
}

exported() {
    # A symbol without a version is left out, and so counts as missing.
    nm --dynamic --defined-only --format=just-symbols "$lib/$1" | sed -n 's/@@GROUPCOMM_.*//p' | sort
}

check_symbols() {
    declared groupcomm.h driver.h booking.h >"$folder/core.names"
    grep -qx gc_allreduce "$folder/core.names" || fail "the headers were not understood"
    diff "$folder/core.names" <(exported libgroupcomm.so)
    (cd "$include/gc" && declared ./*.h) | comm -23 - "$folder/core.names" |
        diff - <(exported libgroupcomm-ml.so)
}

# Release 0.1 had no symbol versions. A program that was linked to such libraries, and asks for
# every released function, runs on today's.
check_unversioned() {
    local out=$folder/unversioned name
    mkdir -p "$out"
    for name in groupcomm groupcomm-ml; do
        sed -nE "s/.*<elf-symbol name='(\w+)'.*/\1/p" "$here/../../.ci/abi/lib$name.abi" >"$out/$name.names"
        sed 's/.*/void &(void) {}/' "$out/$name.names" |
            "$CC" -shared -fPIC -Wl,-soname,lib$name.so.0 -o "$out/lib$name.so" -x c -
    done
    sed 's/.*/void &(void), (*use_&)(void) = &;/' "$out"/*.names >"$out/uses.c"
    for name in sum ml; do
        "$CC" -I"$include" -o "$out/$name" "$consumer/$name.c" "$out/uses.c" -L"$out" \
            -lgroupcomm-ml -lgroupcomm -Wl,-rpath,"$lib"
        nm --dynamic "$out/$name" >"$out/wanted"
        grep -q ' U gc_kvstore_push$' "$out/wanted" || fail "$name asks for no unversioned symbol"
    done
    run_consumers "$out"
}

check_libraries() {
    for name in libgroupcomm.so libgroupcomm-ml.so; do
        [ -f "$lib/$name.$VERSION" ] || fail "$name.$VERSION is missing"
        [[ $(readelf --dynamic "$lib/$name") == *"soname: [$name.${VERSION%%.*}]"* ]] ||
            fail "$name has no versioned soname"
        never_says 'undefined symbol|not found' "$name is incomplete" ldd -r "$lib/$name"
    done
    never_says '^\s*\S*(blas|cud|nccl)' "libgroupcomm needs BLAS or CUDA" ldd "$lib/libgroupcomm.so"
    [ ! -e "$prefix/$INCLUDEDIR/gc" ] || fail "include/gc is the Boehm collector's"
}

check_headers() {
    local strict=(-fsyntax-only -Wall -Wextra -Wpedantic -Werror -I"$include")
    find "$include" -name '*.h' -printf '%P\n' | while read -r header; do
        # Twice for the include guard, and never an empty translation unit.
        printf '#include <%s>\n' "$header" "$header" | cat - <(echo 'int x;') >"$folder/header.c"
        "$CC" -std=c11 "${strict[@]}" "$folder/header.c"
        "${CXX:-c++}" -std=c++11 -x c++ "${strict[@]}" "$folder/header.c"
    done

    local major minor patch
    IFS=. read -r major minor patch <<<"$VERSION"
    "$CC" "${strict[@]}" -x c - <<END
#include <gc/groupcomm.h>
#if !GROUPCOMM_VERSION_AT_LEAST($major, $minor, $patch) || !GROUPCOMM_VERSION_AT_LEAST(0, 1, 99)
#error The version macros are too low.
#elif GROUPCOMM_VERSION_AT_LEAST($major, $minor, $patch + 1) || \\
    GROUPCOMM_VERSION_AT_LEAST($major, $minor + 1, 0) || GROUPCOMM_VERSION_AT_LEAST($major + 1, 0, 0)
#error The version macros are too high.
#endif
END
}

"check_$1"
