"""The process group for torchft, and its recipe.

As a program, this file is what the tests start. Usage: test_torchft.py FUNCTION FOLDER [WORD...]
"""

import contextlib
import os
import signal
import subprocess
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

from jobs import run
from test_recipes import (
    EXAMPLES,
    Case,
    await_note,
    digest,
    in_own_network,
    needs,
    note,
    notes,
    run_script,
)

MYSELF = (sys.executable, Path(__file__).resolve())


def watch_replica(folder: Path, fate: str, transport: str) -> None:
    """Once all three train, rank 0 gets the signal `fate` as the others start to sum."""
    import torch
    import torchft
    from torchft.checkpointing.pg_transport import PGTransport

    class Watched(torchft.Manager):
        def __init__(self, pg, **options) -> None:
            if transport == "group":
                limit, device = timedelta(seconds=60), torch.device("cpu")
                options["checkpoint_transport"] = PGTransport(pg, limit, device)
            super().__init__(pg, **options)
            self.steps_of_three = 0

        def allreduce(self, tensor):
            self.wait_quorum()
            if self.steps_of_three == 20 and self._pg._rank == 0 and not notes(folder, "kill"):
                note(folder, "kill")
                os.kill(os.getpid(), signal.Signals[fate])
            return super().allreduce(tensor)

        def should_commit(self) -> bool:
            committed, size = super().should_commit(), self.num_participants()
            note(folder, "end" if committed else "failure", size=size, step=self.current_step())
            self.steps_of_three += committed and size == 3
            if size < 3:
                time.sleep(0.2)  # Leaves steps for a replica that is starting.
            return committed

    torchft.Manager = Watched
    network = run_script(EXAMPLES / "torchft_ddp.py")["network"]
    note(folder, "result", weights=digest(network), sum=network.weight.sum().item())


def replicas(folder: Path, *words: str) -> None:
    from torchft.coordination import LighthouseServer

    lighthouse = LighthouseServer("127.0.0.1:0", 2, join_timeout_ms=60000)
    os.environ["TORCHFT_LIGHTHOUSE"] = lighthouse.address()
    with contextlib.ExitStack() as stack:

        def start() -> subprocess.Popen:
            process = stack.enter_context(
                subprocess.Popen([*MYSELF, "watch_replica", folder, *words])
            )
            stack.callback(process.kill)
            return process

        def alive() -> bool:
            return sum(process.poll() is None for process in processes) >= len(processes) - 1

        processes = [start() for _ in range(3)]
        kill = await_note(folder, "kill", bool, alive)
        await_note(folder, "end", lambda n: n["size"] == 2 and n["time"] > kill["time"], alive)
        for process in [*processes, start()]:
            assert process.pid == kill["pid"] or process.wait() == 0
    lighthouse.shutdown()


def torchft_checks(folder: Path) -> None:
    """The checks that torchft has for its own process groups, with a thread for each rank."""
    import torch
    import torch.distributed as dist
    from torchft import process_group_test as theirs
    from torchft.checkpointing import transport_test
    from torchft.checkpointing.pg_transport import PGTransport

    from groupcomm.torchft import ProcessGroupGroupcomm

    store = dist.TCPStore("localhost", 0, is_master=True, wait_for_workers=False)
    groups = []

    def configured(rank: int, size: int) -> ProcessGroupGroupcomm:
        groups.append(group := ProcessGroupGroupcomm())
        group.configure(f"localhost:{store.port}/{size}", "0", rank, size)
        return group

    alone = configured(0, 1)
    assert len(theirs._test_pg(alone)) == 10  # It passes over what is "not supported".
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 4), process_group=alone)
    model(torch.ones(2, 3)).sum().backward()
    assert model.module.bias.grad.tolist() == [2] * 4

    class Ranks(theirs.MultiPgBaseTest):
        WORLD_SIZE = 3

        @classmethod
        def _create_pg(cls, backend: str) -> ProcessGroupGroupcomm:
            return ProcessGroupGroupcomm()

        def assertRaisesRegex(self, kind, pattern: str):
            """Its list has only Gloo's and NCCL's words for a lost peer."""
            return super().assertRaisesRegex(kind, f"{pattern}| left after ")

    Ranks.setUpClass()
    for check in (Ranks()._run_parallel, Ranks()._run_with_resiliency):
        for collective in theirs._ALL_COLLECTIVES:
            check(collective)
    Ranks.tearDownClass()

    def transport(rank: int, size: int) -> PGTransport:
        return PGTransport(configured(rank, size), timedelta(seconds=60), torch.device("cpu"))

    transport_test.TIMEOUT_REGEX = "still in progress after"
    transport_test.run_multi_recovery_test(unittest.TestCase(), transport, torch.device("cpu"))
    for group in groups:  # At exit, a rank 0 would wait for the other ranks of this process.
        group.shutdown()


def torchft_errors(folder: Path) -> None:
    import torch
    import torch.distributed as dist

    import groupcomm
    from groupcomm.torchft import ProcessGroupGroupcomm

    case, pool = unittest.TestCase(), ThreadPoolExecutor(2)
    store = dist.TCPStore("localhost", 0, is_master=True, wait_for_workers=False)
    groups = first, second = ProcessGroupGroupcomm(), ProcessGroupGroupcomm()

    def start(group: ProcessGroupGroupcomm, length: int = 1) -> dist.Work:
        return group.allreduce([torch.ones(length)], dist.ReduceOp.SUM)

    def new_quorum() -> None:
        address = f"localhost:{store.port}/{store.add('quorums', 1)}"
        list(pool.map(lambda rank: groups[rank].configure(address, "0", rank, 2), range(2)))
        for work in [start(first), start(second)]:
            assert work.get_future().wait()[0] == 2 and work.wait() is True
        assert first.errored() is None and second.errored() is None

    def descriptors() -> int:
        return len(os.listdir("/proc/self/fd"))

    # A replica that ends does not undo the others' last step.
    new_quorum()
    first.shutdown()
    with case.assertRaises(groupcomm.Error):
        second.barrier(dist.BarrierOptions()).wait()
    assert second.errored() is None
    assert start(second).wait() is False
    assert isinstance(second.errored().__cause__, groupcomm.MembershipError)

    # A loss is recorded for a caller that only uses the future.
    new_quorum()
    future = start(second).get_future()
    first.abort()
    future.wait()
    assert first.errored() and second.errored()

    new_quorum()
    second.set_timeout(timedelta(seconds=0.1))
    assert (late := start(second)).wait() is False
    assert isinstance(second.errored().__cause__, groupcomm.TimeoutError)
    second.set_timeout(timedelta(seconds=60))
    new_quorum()
    assert late.wait() is False and second.errored() is None

    # Whichever rank is missing when the quorum should meet.
    for rank, group in enumerate(groups):
        group.set_timeout(timedelta(seconds=0.1))
        group.configure(f"localhost:{store.port}/alone{rank}", "0", rank, 2)
        assert group.errored() and start(group).wait() is False
        start(group).get_future().wait()
        group.set_timeout(timedelta(seconds=60))
    new_quorum()

    # No new quorum would mend this.
    for work in [start(first, 1), start(second, 2)]:
        case.assertRaises(groupcomm.MismatchError, work.wait)

    # Old quorums are closed in the background. A leak runs into the time limit.
    before = descriptors()
    for _ in range(20):
        new_quorum()
    while descriptors() >= before + 20:
        time.sleep(0.05)
    first.shutdown()
    second.shutdown()


@needs("torch", "torchft")
class Torchft(Case):
    def scenario(self, name: str, *words: str) -> None:
        command = in_own_network(self, [*MYSELF, name, self.folder, *words])
        run(command, limit=400, env=self.environment)

    def check_recovery(self, fate: str, transport: str) -> None:
        self.scenario("replicas", fate, transport)
        results = self.assert_ended_alike(self.folder, 3)
        self.assertAlmostEqual(results[0]["sum"], 8, places=2)
        self.assertGreaterEqual(len({each["pid"] for each in notes(self.folder, "failure")}), 2)
        last = [each["size"] for each in notes(self.folder, "end") if each["step"] == 1000]
        self.assertEqual(last, [3, 3, 3])

    def test_rank_0_is_killed_and_restarted(self) -> None:
        self.check_recovery("SIGKILL", "http")

    def test_rank_0_freezes_and_its_successor_heals_through_the_group(self) -> None:
        self.check_recovery("SIGSTOP", "group")

    def test_errored(self) -> None:
        self.scenario("torchft_errors")

    @needs("parameterized")
    def test_its_own_checks(self) -> None:
        self.scenario("torchft_checks")


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
