#!/bin/bash
# Usage: with-hosts 3 test_jobs.sh CHECK BUILD_FOLDER
# Jobs whose driver has a name that is late, stale or missing, or an address of either family.
set -euo pipefail
PATH=$2/bin:$2/tests/bin:$PATH
export LC_ALL=C GC_TIMEOUT=60 GC_TOKEN=sesame GC_LOG=info
cd /run
declare -A started

fail() {
    echo "$*" >&2
    tail -n 20 -- *.log >&2
    exit 1
}

names() { printf '%s\n' '127.0.0.1 localhost' "$@" >hosts; }
# With "dns", an unknown name is a temporary failure, since no name server is there.
sources() { echo "hosts: $*" >nsswitch.conf; }
names
sources files
echo 'nameserver 127.0.0.1' >resolv.conf
for file in hosts nsswitch.conf resolv.conf; do
    target=$(realpath -m /etc/$file)
    [[ $target != /run/* ]] || install -D /dev/null "$target"
    mount --bind $file "$target"
done

start() { # NAME HOST [VARIABLE=VALUE...] COMMAND...
    : >"$1.log"
    nsenter --net="/run/netns/$2" env "${@:3}" >>"$1.log" 2>&1 &
    started[$1]=$!
}

# As in an indexed Job.
start_pod() { # INDEX HOST [VARIABLE=VALUE...] COMMAND...
    start "$1" "$2" JOB_COMPLETION_INDEX="$1" "${@:3}"
}

eventually() {
    for _ in {1..6000}; do
        "$@" && return
        sleep 0.01
    done
    fail "never: $*"
}

says() { eventually grep -qF "$2" "$1.log"; }
listens() { [[ $(ip netns exec "$1" ss -Hltn) = *" $2 "* ]]; }

succeed() {
    for name; do
        wait "${started[$name]}" || fail "$name failed"
    done
}

meet() { # COUNT NAME...
    succeed "${@:2}"
    for name in "${@:2}"; do
        grep -qx "has met $1" "$name.log" || fail "$name did not meet $1"
    done
}

fails() { # NAME WORDS
    ! wait "${started[$1]}" || fail "$1 succeeded"
    [[ $(tail -n 1 "$1.log") = *"$2"* ]] || fail "$1 did not say: $2"
}

end() {
    kill -KILL "${started[$1]}"
    wait "${started[$1]}" 2>/dev/null || true
}

# Host a has both families, b only IPv6, and c only IPv4.
mix_families() {
    [ -e /proc/net/if_inet6 ] || {
        echo "skipped: there is no IPv6" >&2
        exit 77
    }
    ip -netns a address add fd77::1/64 dev eth0 nodad
    ip -netns b address add fd77::2/64 dev eth0 nodad
    ip -netns b address del 10.77.0.2/24 dev eth0
}

# Packets to 10.77.0.99 vanish.
make_black_hole() {
    for host in a b c; do
        ip -netns $host neighbour add 10.77.0.99 lladdr 02:00:00:00:00:99 dev eth0
    done
}

# Two pods start while their driver's name is wrong, and say so.
pods_wait() { # WORDS_OF_0 WORDS_OF_1
    start_pod 0 a attendee
    start_pod 1 b attendee
    says 0 "$1"
    says 1 "$2"
    names '10.77.0.1 train-0'
    meet 2 0 1
    names
}

check_late_names() {
    export GC_SIZE=2 GC_DRIVER=train-0:7000
    pods_wait 'resolve "train-0": Name or service' 'resolve "train-0": Name or service'
    sources files dns
    pods_wait 'resolve "train-0": Temporary' 'resolve "train-0": Temporary'
    sources files
    names '10.77.0.3 train-0'
    pods_wait 'means 10.77.0.3, which is not this host' 'refused (to 10.77.0.3 from 10.77.0.2)'

    start first a gcrun -n 1 --size 2 --listen train-0:7000 --job-file job attendee
    says first 'cannot resolve "train-0"'
    echo '{"driver": "train-0:7000", "token": "sesame", "elastic": false}' >copy
    start second b gcrun -n 1 --join copy attendee
    says second 'cannot resolve "train-0"'
    names '10.77.0.1 train-0'
    meet 2 first second
}

check_stale_names() {
    export GC_DRIVER=train-0:7000
    make_black_hole
    names '10.77.0.99 train-0'
    GC_SIZE=2 pods_wait 'means 10.77.0.99' 'timed out (to 10.77.0.99 from 10.77.0.2)'

    # With plain RANK, task 0 runs the driver only if the name turns out to be its own.
    for owner in 1 3; do
        names '10.77.0.99 train-0'
        start 0 a RANK=0 WORLD_SIZE=2 attendee
        start 1 b RANK=1 WORLD_SIZE=2 attendee
        says 0 'means 10.77.0.99'
        [ $owner = 1 ] || start apart c gcrun --driver-only -n 2 --listen 10.77.0.3:7000
        names "10.77.0.$owner train-0"
        meet 2 0 1
    done
    succeed apart

    # Only the last address of the name is the driver's.
    names '10.77.0.99 train-0' '10.77.0.3 train-0' '10.77.0.1 train-0'
    start_pod 0 a GC_SIZE=2 attendee
    start_pod 1 b GC_SIZE=2 attendee
    meet 2 0 1
}

check_missing_names() {
    export GC_SIZE=2 GC_DRIVER=train-0:7000 GC_TIMEOUT=1
    echo '{"driver": "train-0:7000", "token": "sesame", "elastic": false}' >job
    make_black_hole
    # Left to itself, the resolver would outlast `timeout`.
    printf '%s\n' 'nameserver 10.77.0.99' 'options timeout:30 attempts:5' >resolv.conf
    for source in files dns; do
        sources $source
        start_pod 0 a timeout 25 attendee
        start_pod 1 b timeout 25 attendee
        start standby a JOB_COMPLETION_INDEX=0 GC_FAILOVER=1 timeout 25 attendee
        start first a timeout 25 gcrun -n 1 --listen train-0 true
        start second b timeout 25 gcrun -n 1 --join job true
        for name in 0 1 standby first second; do
            fails $name 'cannot resolve "train-0"'
        done
    done

    sources files
    start first a GC_TIMEOUT=inf gcrun -n 1 --listen train-0 true
    says first 'trying again'
    kill -TERM "${started[first]}"
    wait "${started[first]}" || [ $? = 143 ] || fail "a signal did not end the wait"
}

check_failover_names() {
    export GC_SIZE=3 GC_FAILOVER=1 GC_DRIVER=train-0:7000,train-1:7001,train-2:7002
    start_pod 0 a attendee go
    start_pod 1 b attendee go
    start_pod 2 c attendee go
    says 0 'cannot resolve "train-0"'
    names '10.77.0.1 train-0' '10.77.0.3 train-1'
    says 1 'has entered'
    says 2 'has entered'
    # Tasks listen for joiners at names that come right later, or that mean loopback to them.
    eventually listens c 10.77.0.3:7001
    names '10.77.0.1 train-0' '10.77.0.3 train-1' '127.0.1.1 train-2'
    eventually listens b 10.77.0.2:7002

    # A new task 0 starts no second job while the name server fails.
    end 0
    sources files dns
    names '10.77.0.1 train-0'
    start_pod 0 a attendee go
    says 0 'trying again'
    names '10.77.0.1 train-0' '10.77.0.3 train-1'
    says 0 'task 3 has joined'
}

start_task() { # ID HOST DRIVER [FILE]
    start "$1" "$2" GC_TASK_ID="$1" GC_DRIVER="$3" attendee "${@:4}"
}

check_families() {
    mix_families
    names '10.77.0.1 both' 'fd77::1 both' '::1 own'
    for listen in 0.0.0.0 '[::]' both own; do
        start driver a gcrun --driver-only -n 3 --listen "$listen:7000"
        start_task 0 a both:7000
        start_task 1 b both:7000
        start_task 2 c both:7000
        meet 3 0 1 2
        succeed driver
    done

    # The driver has only the address by which others know its host.
    start driver a gcrun --driver-only -n 1 --listen '[fd77::1]:7000'
    start_task 0 a own:7000
    meet 1 0
    succeed driver

    export GC_TIMEOUT=0.05
    start_task 0 b 10.77.0.1:7000
    start_task 1 c '[fd77::1]:7000'
    fails 0 'Network is unreachable (to 10.77.0.1 from fd77::2)'
    fails 1 '(to fd77::1 from 10.77.0.3)'
}

is_connected() { [[ $(ip netns exec "$1" ss -Hltn) ]]; }

# Task 1 has only IPv6, and is the first to stand by. The others come over loopback and IPv4.
check_failover_families() {
    mix_families
    ip -netns c address add fd77::3/64 dev eth0 nodad
    start driver a gcrun --driver-only --failover --elastic -n 4 --min 3 --listen 0.0.0.0:7000
    # It makes IPv4 the first family in which the driver's host is called.
    start_task 3 c 10.77.0.1:7000
    eventually is_connected c
    end 3
    start_task 1 b '[fd77::1]:7000' go
    eventually is_connected b
    start_task 0 a 127.0.0.1:7000 go
    start_task 2 c 10.77.0.1:7000 go
    for task in 0 1 2; do
        says $task 'has entered'
    done
    end driver
    # Should another succeed after all, task 1 must send a joiner to that one's IPv6 address.
    eventually listens b '[fd77::2]:7000'
    echo '{"driver": "[fd77::2]:7000", "token": "sesame", "elastic": true}' >job
    start joiner b gcrun -n 1 --join job true
    succeed joiner
    touch go
    meet 3 0 1 2
}

"check_$1"
