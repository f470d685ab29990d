#!/bin/sh
# Usage: test_install.sh SOURCE_DIR
# Installs the committed tree from its git URL into a fresh environment, and runs a job there:
# first where pkg-config finds no OpenBLAS, and then with groupcomm.ml.
set -eu
git -C "$1" rev-parse HEAD >/dev/null 2>&1 || exit 77
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

python3 -m venv environment
url=git+file://$1@$(git -C "$1" rev-parse HEAD)
mkdir packages
for path in $(pkg-config --variable pc_path pkg-config | tr : ' '); do
    [ ! -d "$path" ] || find "$path" -name '*.pc' ! -name '*blas*' -exec ln -sf {} packages \;
done
export PIP_NO_CACHE_DIR=1 PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1
PKG_CONFIG_LIBDIR=$folder/packages environment/bin/pip install numpy "$url"
cat >total.py <<'END'
import numpy
import groupcomm

with groupcomm.join() as task:
    world = task.group("world")
    values = numpy.full(3, world.rank + 1.0)
    world.allreduce(values)
    print(values.tolist())
END
PATH=$folder/environment/bin:/usr/bin:/bin gcrun -n 3 python total.py >output
cat output
[ "$(grep -cFx '[6.0, 6.0, 6.0]' output)" = 3 ]
environment/bin/python -c 'import groupcomm.ml' 2>&1 | grep 'built without groupcomm.ml'

environment/bin/pip uninstall --yes groupcomm
environment/bin/pip install scikit-learn "$url"
export PATH=$folder/environment/bin:/usr/bin:/bin
gcrun -n 3 python "$1/examples/sklearn/pipeline.py" >output
[ "$(grep -c '^accuracy 0.9' output)" = 3 ]
