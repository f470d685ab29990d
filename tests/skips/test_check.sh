#!/bin/bash
# Usage: test_check.sh CHECK_SKIPS CTEST SKIPPING_PROGRAM CTEST_CUSTOM
# Has ctest run one test at a time, and gives its report to the check for skips.
set -euo pipefail
check=$1 ctest=$2 skipping=$3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$4" "$work"
cd "$work"

# Usage: run SHELL_COMMAND [PROPERTIES]
run() {
    cat >CTestTestfile.cmake <<END
add_test(one sh -c [[$1]])
set_tests_properties(one PROPERTIES SKIP_RETURN_CODE 77 ${2:-})
END
    rm -f report.xml
    "$ctest" --quiet --no-tests=ignore --output-junit report.xml
}

# Usage: expect STATUS WORDS [RULE]
expect() {
    local status=0 said
    echo "${3:-}" >list
    said=$("$check" --list list tests report.xml 2>&1) || status=$?
    if [[ $status != "$1" || $said != *"$2"* ]]; then
        echo "with \"${3:-}\", expected $1 and \"$2\", but got $status and: $said"
        exit 1
    fi
}

run true
expect 0 ''
expect 0 '' 'skip one: *'
expect 0 '' 'need one'
expect 1 'missing test: two' 'need two'
expect 0 '' 'need two if false'
expect 1 'no rule' 'skips one'

run 'exit 77'
expect 1 'unexpected skip: one: no reason given'
run true 'DISABLED ON'
expect 1 'unexpected skip: one: no reason given'

run 'echo "skipped: no card" >&2; exit 77'
expect 1 'unexpected skip: one: no card'
expect 0 'expected skip: one: no card' 'skip *: no card'
expect 1 'unexpected' 'skip two: no card'
expect 1 'unexpected' 'skip one: no network'
expect 0 'expected' 'skip one: no card   if [ $STAGE = tests ]'
expect 1 'unexpected' 'skip one: no card if [ $STAGE = address ]'

# Between more output than ctest keeps by default.
run "seq 9999; $skipping; seq 9999"
expect 1 'unexpected skip: one: left_out'
expect 0 'expected' 'skip one: left_out'
rm CTestCustom.cmake
run "seq 9999; $skipping; seq 9999"
expect 1 'output was removed' 'skip one: left_out'

cat >cases.py <<'END'
import unittest
class Cases(unittest.TestCase):
    def test_runs(self): pass
    def test_skips(self): self.skipTest("no")
END
run 'python3 -m unittest cases'
expect 1 'unexpected skip: one: skipped=1'
run 'python3 -m unittest cases -k runs'
expect 0 ''
run 'python3 -m unittest cases -k neither; true'
expect 1 'Ran 0 tests'

# The project's own list is well formed.
run true
"$check" threads report.xml
