#!/bin/bash
# Usage: test_real.sh CHECK BUILD_FOLDER
# Runs jobs under a real launcher, and exits with 77 if that is absent. MPIRUN (Open MPI's), MPIEXEC
# (MPICH's) and TORCHRUN name launchers that are not on the path.
set -euo pipefail
export LC_ALL=C GC_TIMEOUT=60

check=$1
here=$(cd "$(dirname "$0")" && pwd)
PATH=$2/bin:$2/tests/bin:$PATH:/usr/sbin:/sbin
three=$'0 of 3: 6\n1 of 3: 6\n2 of 3: 6'

# These take fixed ports or start daemons, so they get a network and process tree of their own.
if [[ $check =~ ^(mpiexec|torchrun|slurm.*|mpirun_(hosts|addresses|failover))$ &&
    -z ${TEST_SWITCH_ADDRESS:-} ]]; then
    exec "$here/../support/with-hosts" 4 "$here/test_real.sh" "$@"
fi

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

fail() {
    echo "$*" >&2
    exit 1
}

need() {
    command -v "$1" >/dev/null || {
        echo "skipped: there is no $1" >&2
        exit 77
    }
}

# prints LINES COMMAND...: it succeeds, and prints those lines in any order.
prints() {
    local out
    out=$("${@:2}" | sort) || fail "failed: ${*:2}"
    [ "$out" = "$(sort <<<"$1")" ] || fail "${*:2} printed: $out"
}

# refuses WORDS COMMAND...: it fails, and says those words.
refuses() {
    local out
    ! out=$("${@:2}" 2>&1) || fail "succeeded: ${*:2}"
    [[ $out = *"$1"* ]] || fail "${*:2} printed: $out"
}

open_mpi() {
    local mpirun=${MPIRUN:-mpirun.openmpi}
    # One mpirun that ends removes the folder that they share, as another may be about to use it.
    TMPDIR=$folder "$mpirun" --allow-run-as-root --oversubscribe "$@"
}

# Tasks that only their launcher's variables place.
needs_driver_and_token() {
    refuses "set GC_DRIVER" "$@" sum
    GC_DRIVER=127.0.0.1:29400 GC_TOKEN=sesame prints "$three" "$@" sum
}

check_mpirun() {
    need "${MPIRUN:-mpirun.openmpi}"
    prints "$three"$'\n'"$three" open_mpi -n 3 member sum sum
    prints "0 of 1: 1" open_mpi -n 1 member sum
    prints "$three" open_mpi -n 3 mpi-actor sum
    RANK=0 WORLD_SIZE=1 prints "$three" open_mpi -n 3 member sum
    GC_TASK_ID=0 refuses "unset GC_TASK_ID" open_mpi -n 2 member sum
    # shellcheck disable=SC2016 # It is for the task's shell.
    WHILE_JOINED='ss -Hltnp | grep "pid=$PPID," | awk "{ print \$4 }" | cut -d: -f1 | sort -u' \
        prints 127.0.0.1 open_mpi -n 2 member hold
    GC_HEARTBEAT_TIMEOUT=never refuses "task 0 cannot run the driver" open_mpi -n 2 member sum
}

check_mpirun_absentee() {
    need "${MPIRUN:-mpirun.openmpi}"
    GC_TIMEOUT=1 refuses "not every process" open_mpi -n 1 member sum : -n 1 sleep 100
}

check_beside_mpi() {
    need mpirun.openmpi
    export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader
    local two=$'0 of 2: 3\n1 of 2: 3'
    prints "$two"$'\n'"$two" open_mpi -n 2 mpi-member sum init barrier finalize sum
    prints "$two" open_mpi -n 2 mpi-member init sum barrier finalize
    prints $'rank 0: groupcomm sums 2, MPI 2\nrank 1: groupcomm sums 1, MPI 1
rank 2: groupcomm sums 2, MPI 2' open_mpi -n 3 gc-in-mpi
}

name_hosts() {
    printf '%s\n' '127.0.0.1 localhost' 10.77.0.{'1 a','2 b','3 c','4 d'} >hosts
    mount --bind hosts /etc/hosts
    cat >enter <<'END'
#!/bin/sh
# Stands for ssh.
host=$1
shift
exec nsenter --net="/run/netns/$host" unshare --uts sh -c "hostname $host; $*"
END
    chmod +x enter
}

open_mpi_on_hosts() {
    open_mpi --mca plm_rsh_agent "$folder/enter" --mca plm_rsh_no_tree_spawn 1 "$@"
}

check_mpirun_hosts() {
    need "${MPIRUN:-mpirun.openmpi}"
    name_hosts
    prints "$three" open_mpi_on_hosts --host a:2,b:1 -n 3 "$(command -v member)" sum
    prints "$three" open_mpi_on_hosts --host a:2,b:1 -n 3 "$(command -v mpi-actor)" sum
}

# Whatever the name of task 0's host means. Open MPI's own daemons talk over IPv4.
check_mpirun_addresses() {
    need "${MPIRUN:-mpirun.openmpi}"
    name_hosts
    sed -i 's/hostname /&node-/' enter
    ip -netns a address add fd77::1/64 dev eth0 nodad
    ip -netns b address add fd77::2/64 dev eth0 nodad
    local known meaning
    known=$(<hosts)
    for meaning in "fd77::1 node-a" "127.0.1.1 node-a" "10.77.0.3 node-a" "# Nothing."; do
        printf '%s\n' "$known" "$meaning" >hosts
        prints "$three" open_mpi_on_hosts --host a:2,b:1 -n 3 "$(command -v member)" sum
    done
}

check_mpirun_failover() {
    need "${MPIRUN:-mpirun.openmpi}"
    name_hosts
    export -f open_mpi open_mpi_on_hosts
    folder=$folder "$here/../failover/lose-hosts" open_mpi_on_hosts --enable-recovery \
        --mca routed direct -x GC_FAILOVER -x GC_HEARTBEAT_TIMEOUT -x GC_LOG -x GC_TIMEOUT \
        --host a:2,b:2,c:2,d:2 -n 8
}

check_mpiexec() {
    need "${MPIEXEC:=mpiexec.hydra}"
    needs_driver_and_token "$MPIEXEC" -launcher fork -hosts 127.0.0.1 -iface lo -n 3 member
    needs_driver_and_token "$MPIEXEC" -launcher fork -hosts 127.0.0.1 -iface lo -n 3 mpi-actor
}

check_torchrun() {
    need "${TORCHRUN:=torchrun}"
    needs_driver_and_token "$TORCHRUN" --master-addr 127.0.0.1 --nproc-per-node 3 --no-python member
}

# With the names of hosts, each is a node. Otherwise there is one, here.
start_slurm() {
    for program in munged slurmctld slurmd srun sbatch; do
        need $program
    done
    local controller=127.0.0.1 nodes="localhost NodeAddr=127.0.0.1"
    [ $# -eq 0 ] || controller=$TEST_SWITCH_ADDRESS nodes=$(IFS=, && echo "$*")
    export SLURM_CONF=$folder/slurm.conf
    cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost($controller)
SlurmUser=root
AuthInfo=socket=$folder/munge
StateSaveLocation=$folder
SlurmdSpoolDir=$folder/%n
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/%n.pid
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
MailProg=/bin/true
SlurmdTimeout=10
NodeName=$nodes CPUs=4
PartitionName=all Nodes=ALL Default=YES
END
    # munged wants every folder above its socket to be open to all.
    chmod 755 "$folder"
    mungekey --keyfile "$folder/key"
    munged --key-file "$folder/key" --socket "$folder/munge" --pid-file "$folder/munged.pid" \
        --log-file "$folder/munged.log" --seed-file "$folder/seed"
    # The daemons end with the process namespace.
    slurmctld -D 2>daemons.log &
    [ $# -gt 0 ] || slurmd -D -N localhost 2>>daemons.log &
    for host in "$@"; do
        ./enter "$host" slurmd -D 2>>daemons.log &
    done
    for _ in {1..200}; do
        [ "$(sinfo --noheader --format %t 2>&1)" != idle ] || return 0
        sleep 0.2
    done
    fail "Slurm did not start: $(cat daemons.log)"
}

# Prints what the batch job did.
batch() {
    sbatch --quiet --wait --output out --nodes 1 --ntasks-per-node 3 "$@" || fail "$(cat out)"
    cat out
}

check_slurm() {
    start_slurm
    needs_driver_and_token srun --mpi=none -n 3 member
    needs_driver_and_token srun --mpi=none -n 3 mpi-actor
    prints "$three" batch "$here/../../examples/cluster/job.sbatch" member sum
    prints $'0 of 1: 1\n0 of 2: 3\n1 of 2: 3' batch --wrap 'member sum && gcrun -n 2 member sum'

    export GC_DRIVER=127.0.0.1:29401 GC_TOKEN=sesame
    gcrun --driver-only --elastic -n 3 --listen $GC_DRIVER &
    GC_HOST_DRIVER=0 prints "$three" srun --no-kill --kill-on-bad-exit=0 -n 3 member sum
    wait $!
}

check_slurm_pmix() {
    start_slurm
    [[ $(srun --mpi=list 2>&1) = *pmix* ]] || need "PMIx plugin for Slurm"
    prints "$three"$'\n'"$three" srun --mpi=pmix -n 3 member sum sum
    prints "$three" srun --mpi=pmix -n 3 mpi-actor sum
}

check_slurm_failover() {
    name_hosts
    start_slurm a b c d
    GC_DRIVER=a:29400 GC_TOKEN=sesame "$here/../failover/lose-hosts" \
        srun --mpi=none --no-kill --kill-on-bad-exit=0 --nodes 4 --ntasks-per-node 2
}

"check_$check"
