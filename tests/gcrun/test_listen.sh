#!/bin/sh
# Usage: with-hosts 1 test_listen.sh GCRUN
# Which addresses --listen binds, and that gcrun says so where they are not the ones given.
set -eu
gcrun=$1
cat >/run/hosts <<END
127.0.0.1 localhost localhost.localdomain localhost4 job.localhost
127.0.1.1 node1
$TEST_SWITCH_ADDRESS switch
END
mount --bind /run/hosts /etc/hosts

binds() { # NAME ADDRESS WARNINGS
    bound=$("$gcrun" -n 1 --listen "$1:7000" ss -Hltn 2>/run/errors | awk '{ print $4 }')
    warnings=$(grep -c "warning: $1 .* every address" /run/errors || true)
    echo "$1: $bound, with $warnings warnings"
    [ "$bound $warnings" = "$2:7000 $3" ]
}

# A host without IPv6 has no /proc/net/if_inet6.
every='*'
[ -e /proc/net/if_inet6 ] || every=0.0.0.0
binds node1 "$every" 1
binds 0.0.0.0 "$every" 0
binds 127.0.1.1 127.0.1.1 0
binds switch "$TEST_SWITCH_ADDRESS" 0
for name in localhost LOCALHOST localhost.localdomain localhost4 job.localhost; do
    binds $name 127.0.0.1 0
done
