"""The torch.distributed backend. ranks_torch.py and ranks_features.py hold what each rank does."""

import json
import sys
import tempfile
import unittest
from pathlib import Path

from groupcomm._torch import VERSION
from jobs import ENVIRONMENT, HERE, gcrun, run

SCRIPT = HERE / "ranks_torch.py"
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--rdzv-backend=c10d"]
TORCHRUN += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
POD = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
PRELUDE = "import groupcomm, torch, torch.distributed as dist\n"
REGISTER = "groupcomm.register_torch_backend()\n"


def python(code: str, **variables: str) -> str:
    return run([sys.executable, "-c", PRELUDE + code], env=ENVIRONMENT | variables)


class Case(unittest.TestCase):
    def check(self, output: str, size: int, *scenarios: str) -> None:
        for scenario in scenarios:
            self.assertEqual(output.count(f"{scenario} passed"), size, output)


class Quick(Case):
    def test_operations(self) -> None:
        scenarios = ["collectives", "asynchronous", "messages", "subgroups", "again", "errors"]
        scenarios += ["ddp", "quantised", "fsdp2"]
        self.check(gcrun(3, "ranks_torch.py", *scenarios), 3, *scenarios)

    def test_features_in_a_pod(self) -> None:
        scenarios = ["variables", "futures", "short_forms", "sparse", "premultiplied", "timeouts"]
        scenarios += ["aborts", "splits", "profiler", "flight_recorder", "functional_collectives"]
        scenarios += ["compiled", "checkpoints", "pipeline", "device_id", "mixed"]
        output = gcrun(3, "ranks_features.py", *scenarios, env=ENVIRONMENT | POD)
        self.check(output, 3, *scenarios)
        self.assertNotIn("Dynamo does not know", output)

    def test_spawn_with_a_file(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            output = run([sys.executable, SCRIPT, f"file://{folder}/store", "loopback", "ddp_loss"])
        self.check(output, 2, "loopback")
        self.check(output, 1, "ddp_loss")

    def test_registering_leaves_gloo_as_it_was(self) -> None:
        code = """
def describe():
    names = []
    for backend in (None, "gloo", "cpu:gloo"):
        dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
        names.append((dist.group.WORLD.name(), dist.get_backend_config()))
        dist.destroy_process_group()
    return names, dict(dist.Backend.default_device_backend_map)
before = describe()
groupcomm.register_torch_backend()
assert describe() == before, (describe(), before)
print("unchanged")
"""
        self.assertIn("unchanged", python(code, TORCH_DEVICE_BACKEND_AUTOLOAD="0"))

    def test_one_of_several_tasks_is_never_alone(self) -> None:
        code = """
import os
for launcher in ("auto", "none"):
    os.environ["GC_LAUNCHER"] = launcher
    try:
        dist.init_process_group("groupcomm")
        print(launcher, "gives", dist.get_world_size())
    except groupcomm.InvalidError as error:
        print(launcher, "says", error)
"""
        output = python(REGISTER + code, **POD, SLURM_PROCID="1", SLURM_STEP_NUM_TASKS="2")
        self.assertRegex(output, "auto says .*srun.*\nnone gives 1")

    def test_an_old_version_is_refused_by_name(self) -> None:
        code = """
torch.__version__ = "2.9.1"
groupcomm.register_torch_backend()
try:
    dist.init_process_group("groupcomm", store=dist.HashStore(), rank=0, world_size=1)
except groupcomm.UnsupportedError as error:
    print(error)
"""
        output = python(code, TORCH_DEVICE_BACKEND_AUTOLOAD="0")
        self.assertIn("needs PyTorch 2.11 or later, not 2.9.1", output)


class Long(Case):
    def test_training_under_torchrun(self) -> None:
        scenarios = ("ddp", "fsdp2", "subgroups", "again")
        self.check(run([*TORCHRUN, "--nproc-per-node=3", SCRIPT, *scenarios]), 3, *scenarios)

    def test_a_task_may_start_ranks_of_its_own(self) -> None:
        command = ["gcrun", "-n", 1, *TORCHRUN, "--nproc-per-node=3", SCRIPT, "subgroups"]
        self.check(run(command), 3, "subgroups")

    def test_a_task_may_make_a_group_of_its_own_afterwards(self) -> None:
        code = """
dist.init_process_group("groupcomm")
rank = dist.get_rank()
dist.destroy_process_group()
if rank == 0:
    os.environ["MASTER_PORT"] = "0"
    dist.init_process_group("groupcomm", rank=0, world_size=1)
    print("alone as", dist.get_world_size())
    dist.destroy_process_group()
groupcomm._task.joined[0].group().barrier()
"""
        program = f"import os\n{PRELUDE}{REGISTER}{code}"
        self.assertIn("alone as 1", run(["gcrun", "-n", 2, sys.executable, "-c", program]))

    def test_callbacks_end_before_the_interpreter(self) -> None:
        code = """
def work(_):
    for _ in range(30):
        torch.ones(500, 500) @ torch.ones(500, 500)
    print("called back")
dist.init_process_group("groupcomm")
if dist.get_rank() == 0:
    dist.all_reduce(torch.ones(1), async_op=True).get_future().then(work)
    dist.send(torch.ones(1), 1)
else:
    dist.recv(torch.ones(1), 0)
    dist.all_reduce(torch.ones(1))
"""
        output = run(["gcrun", "-n", 2, sys.executable, "-c", PRELUDE + REGISTER + code])
        self.assertIn("called back", output)

    def test_destroying_a_group_ends_another_threads_call(self) -> None:
        code = """
from concurrent.futures import ThreadPoolExecutor
dist.init_process_group("groupcomm")
group = dist.new_group()
if dist.get_rank() == 0:
    handle = group._get_backend(torch.device("cpu"))._group._handle
    options = dist.AllreduceOptions()
    options.asyncOp = False
    call = ThreadPoolExecutor().submit(group.allreduce, [torch.ones(1)], options)
    while not handle.busy:
        pass
    dist.destroy_process_group(group)
    print(call.exception())
dist.barrier()
"""
        output = run(["gcrun", "-n", 2, sys.executable, "-c", PRELUDE + REGISTER + code])
        self.assertIn("the process group was destroyed", output)

    def test_pytorchs_own_suite(self) -> None:
        """Of what Gloo passes, only tests of its wording or that PyTorch refuses by name fail."""
        outcomes = {}
        with tempfile.TemporaryDirectory() as folder:
            for backend in ("gloo", "groupcomm"):
                file = Path(folder, backend)
                run([sys.executable, HERE / "pytorch_suite.py", backend, file], limit=900)
                outcomes[backend] = json.loads(file.read_text())
        wanted = [name for name, outcome in outcomes["gloo"].items() if outcome == "passed"]
        self.assertGreater(len(wanted), 80)
        ours = outcomes["groupcomm"]
        missed = {name: ours[name] for name in wanted if ours[name] != "passed"}
        print(f"PyTorch {VERSION}: {len(wanted) - len(missed)} of Gloo's {len(wanted)} pass")
        if VERSION >= (2, 16):  # PyTorch's own group has this name for every other backend.
            self.assertIn("'custom' != 'groupcomm'", missed.pop("test_ddp_logging_data_cpu"))
        for name, outcome in missed.items():
            with self.subTest(name):
                self.assertRegex(name, "^test_(monitored_barrier_gloo|barrier_timeout)", outcome)
                self.assertRegex(outcome, "does not match|only implemented for GLOO")
