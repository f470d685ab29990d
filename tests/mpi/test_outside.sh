#!/bin/bash
# Usage: test_outside.sh CHECK BUILD_FOLDER
# Programs that were built elsewhere. The check "mpi4py" exits with 77 unless $PYTHON has that.
set -euo pipefail
export LC_ALL=C GC_TIMEOUT=60 PYTHONDONTWRITEBYTECODE=1 PIP_DISABLE_PIP_VERSION_CHECK=1

here=$(cd "$(dirname "$0")" && pwd)
build=$(realpath "$2")
PATH=$build/bin:$PATH
ours=$build/lib/groupcomm/mpi
kept=$build/tests/mpi # What is fetched stays for the next run.
python=${PYTHON:-python3}
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

# says COUNT PATTERN COMMAND...: it succeeds, and that many of its lines match.
says() {
    local out
    out=$("${@:3}")
    echo "$out"
    [ "$(grep -cE "$2" <<<"$out")" = "$1" ]
}

# The program's run path leads to another libmpi.so.12, whose functions do nothing.
check_flag() {
    nm --dynamic --defined-only --format=just-symbols "$ours/libmpi.so.12" |
        sed 's/.*/int &(void) { return 0; }/' |
        cc -shared -fPIC -Wl,-soname,libmpi.so.12 -o "$folder/libmpi.so" -x c -
    ln -s libmpi.so "$folder/libmpi.so.12"
    cc -I"$ours/include" "$here/actor.c" -o "$folder/actor" -L"$folder" -lmpi \
        -Wl,--disable-new-dtags,-rpath,"$folder"
    says 1 "libmpi.so.12 => $folder" gcrun -n 1 ldd "$folder/actor"
    says 3 '^[0-2] of 3: 6$' gcrun --mpi -n 3 "$folder/actor" sum
    LD_PRELOAD=libm.so.6 says 1 '^libm.so.6:/' gcrun --mpi -n 1 printenv LD_PRELOAD
}

check_mpi4py() {
    if ! "$python" -I -c "import mpi4py" 2>/dev/null; then
        echo "skipped: $python has no mpi4py; set PYTHON to one that has"
        exit 77
    fi
    says 3 'rank [01] has count 4, but rank 2 has count 5|rank 2 has count 5, but rank [01]' \
        gcrun --mpi -n 3 "$python" "$here/unequal_counts.py"
    for carried in buffers objects; do
        says 3 '^finished on 3 ranks$' \
            gcrun --mpi --elastic -n 4 "$python" "$here/killed_rank.py" $carried
    done
}

check_mpi4py_suite() {
    local version=4.1.2
    "$python" -m venv "$kept/venv"
    python=$kept/venv/bin/python
    "$python" -m pip install --quiet --only-binary :all: mpi4py==$version numpy
    [ -f "$kept/mpi4py-$version.tar.gz" ] ||
        "$python" -m pip download --quiet --no-deps --no-binary mpi4py --dest "$kept" \
            mpi4py==$version
    tar --extract --file "$kept/mpi4py-$version.tar.gz" --directory "$folder"
    for ranks in 2 3; do
        gcrun --mpi -n $ranks "$python" "$here/run_suite.py" "$folder/mpi4py-$version/test"
    done
    check_mpi4py
}

# Every constant has MPICH's value, and every call its prototype.
compare_headers() {
    {
        printf '%s\n' '#include <mpi.h>' '#include <stdio.h>' 'int main(void) {'
        sed -nE 's/^#define (MPIX?_[A-Z0-9_]+) .*/\1/p' "$ours/include/mpi.h" |
            grep -vE 'VERSION$|DUP_FN$' | sed 's/.*/printf("& %ld\\n", (long)&);/'
        for type in MPI_{Status,Aint,Count,Offset,File}; do
            printf 'printf("%s %%zu\\n", sizeof(%s));\n' "$type" "$type"
        done
        echo '}'
    } >"$folder/constants.c"
    cc -I"$ours/include" "$folder/constants.c" -o "$folder/ours"
    cc -I"$1/include" "$folder/constants.c" -o "$folder/theirs"
    says 1 '^MPI_ANY_SOURCE -2$' "$folder/ours" >/dev/null
    diff <("$folder/ours") <("$folder/theirs")
    cc -fsyntax-only -I"$1/include" -include mpi.h -x c \
        '-DGROUPCOMM_UNSUPPORTED(name,...)=int name(__VA_ARGS__)' \
        "$ours"/include/mpi_{calls,unsupported}.h
}

# MPICH passes the test programs too, which shows that they ask only what MPI promises.
check_mpich() {
    local mpich=$kept/mpich
    "$here/../../.ci/conda" "$mpich" mpich=5.0.2
    compare_headers "$mpich"
    for each in collectives:3 messages:2 objects:4; do
        MPICH_CC=cc "$mpich/bin/mpicc" -pthread "$here/${each%:*}.c" -o "$folder/program" \
            -Wl,-rpath,"$mpich/lib"
        gcrun --mpi -n "${each#*:}" "$folder/program"
        UCX_TLS=sm,self FI_PROVIDER=tcp FI_TCP_IFACE=lo "$mpich/bin/mpiexec" -launcher fork \
            -hosts 127.0.0.1 -iface lo -n "${each#*:}" "$folder/program"
    done
}

"check_$1"
