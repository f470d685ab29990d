"""The recipes in examples/pytorch, run as they stand. Each class needs its own packages.

As a program, this file is what the tests start. Usage: test_recipes.py FUNCTION FOLDER [WORD...]
"""

import hashlib
import importlib.util
import json
import os
import random
import runpy
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
import unittest
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from jobs import ENVIRONMENT, HERE, run

ROOT = HERE.parents[1]
EXAMPLES = ROOT / "examples" / "pytorch"
MYSELF = (sys.executable, Path(__file__).resolve())


def needs(*modules: str) -> Callable:
    missing = [name for name in modules if not importlib.util.find_spec(name)]
    return unittest.skipIf(missing, f"{sys.executable} has no {', '.join(missing)}")


def note(folder: Path, what: str, **facts: object) -> None:
    line = json.dumps({"what": what, "pid": os.getpid(), "time": time.monotonic(), **facts})
    with open(folder / "notes", "a") as file:
        file.write(line + "\n")


def notes(folder: Path, what: str) -> list[dict]:
    file = folder / "notes"
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return [each for each in map(json.loads, lines) if each["what"] == what]


def await_note(folder: Path, what: str, test: Callable, alive: Callable[[], bool]) -> dict:
    """The first such note that passes the test."""
    while True:
        running = alive()
        if found := next(filter(test, notes(folder, what)), None):
            return found
        assert running, f'the job ended without the awaited "{what}"'
        time.sleep(0.02)


def digest(module) -> str:
    total = hashlib.sha256()
    for parameter in module.parameters():
        total.update(parameter.detach().numpy())
    return total.hexdigest()


def run_script(script: object, *words: str) -> dict:
    sys.argv = [str(script), *words]
    return runpy.run_path(str(script), run_name="__main__")


class Case(unittest.TestCase):
    def setUp(self) -> None:
        """Gives the uninstalled package its entry points."""
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
        (info := self.folder / "site" / "groupcomm-0.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: groupcomm\nVersion: 0\n")
        with open(info / "entry_points.txt", "w") as file:
            for group, points in project["entry-points"].items():
                print(f"[{group}]", *map(" = ".join, points.items()), sep="\n", file=file)
        paths = filter(None, (ENVIRONMENT.get("PYTHONPATH"), str(info.parent)))
        self.environment = ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(paths)}

    def assert_ended_alike(self, folder: Path, count: int) -> list[dict]:
        results = notes(folder, "result")
        self.assertEqual(len(results), count)
        self.assertEqual(len({result["weights"] for result in results}), 1, results)
        return results


class Manual(unittest.TestCase):
    def test_it_quotes_each_recipe(self) -> None:
        manual = (ROOT / "docs" / "python.md").read_text()
        for name in ("trainer.py", "torchft_ddp.py", "elastic_ddp.py"):
            with self.subTest(name):
                block = f"```python\n{(EXAMPLES / name).read_text()}```\n"
                self.assertTrue(block in manual, f"docs/python.md lacks the text of {name}")


def watch_trainer(folder: Path, script: str) -> None:
    import torch
    import torch.distributed as dist

    seen, backends = [], set()

    def look(module, inputs, output) -> None:
        if isinstance(module, torch.nn.Embedding) and module.num_embeddings == 64:
            seen.extend(inputs[0][:, 0].tolist())
            backends.add(f"{dist.get_backend()} on {dist.get_world_size()}")
        elif hasattr(output, "loss"):
            note(folder, "loss", value=output.loss.item())

    torch.nn.modules.module.register_module_forward_hook(look)
    model = run_script(script)["model"]
    note(folder, "result", weights=digest(model), seen=seen, backends=list(backends))


@needs("torch", "transformers", "accelerate")
class Trainer(Case):
    def check(self, script: Path, backend: str) -> None:
        pod = self.environment | {"RANK": "0", "WORLD_SIZE": "1"}
        command = ["gcrun", "-n", 2, *MYSELF, "watch_trainer", self.folder, script]
        if backend == "gloo":  # Its store listens on every interface.
            command = in_own_network(self, command)
        run(command, limit=300, env=pod, cwd=self.folder)
        first, second = self.assert_ended_alike(self.folder, 2)
        self.assertEqual(first["backends"] + second["backends"], [f"{backend} on 2"] * 2)
        self.assertNotEqual(sorted(first["seen"]), sorted(second["seen"]))
        losses = notes(self.folder, "loss")
        self.assertLess(losses[-1]["value"], 0.6 * losses[0]["value"])

    def test_with_groupcomm(self) -> None:
        self.check(EXAMPLES / "trainer.py", "groupcomm")

    def test_with_its_default_backend(self) -> None:
        lines = (EXAMPLES / "trainer.py").read_text().splitlines(keepends=True)
        script = self.folder / "ordinary.py"
        script.write_text("".join(line for line in lines if "groupcomm" not in line))
        self.check(script, "gloo")


def watch_elastic(folder: Path, holds: str, script: str, *words: str) -> None:
    """From the step that is Nth in `holds`, the job waits for its Nth replacement."""
    import torch.distributed as dist

    import groupcomm.elastic

    first_size, held = int(os.environ["GC_SIZE"]), json.loads(holds)

    class Watched(groupcomm.elastic.ElasticDDP):
        def steps(self, count: int) -> Iterator[int]:
            for step in super().steps(count):
                task, size = self._backend.job.task, dist.get_world_size()
                facts = {"task": task.id, "step": step, "rank": dist.get_rank(), "size": size}
                note(folder, "start", members=self._backend.members, **facts)
                awaited = first_size - 1 + sum(step >= each for each in held)
                while task.peer_state(awaited).name in ("UNKNOWN", "EXPECTED"):
                    time.sleep(0.02)
                if awaited > max(self._backend.members) and size < first_size:
                    time.sleep(0.1)  # Leaves steps for one that has yet to ask for the group.
                yield step
                note(folder, "end" if self.step > step else "failure", **facts)
            note(folder, "result", task=task.id, step=self.step, weights=digest(self.module))

    groupcomm.elastic.ElasticDDP = Watched
    run_script(script, *words)


def run_with_kills(
    folder: Path,
    size: int,
    kills: Sequence[tuple[int, int, int]],
    program: Sequence[object],
    dice: random.Random,
    **options,
) -> str:
    """Each kill is a rank, the step in which it dies, and the step that waits for its successor."""
    holds = json.dumps([hold for *_, hold in kills])
    command = ["gcrun", "-n", size, "--elastic", "--restarts", len(kills), *MYSELF]
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(run, [*command, "watch_elastic", folder, holds, *program], **options)

        def alive() -> bool:
            return not (job.done() and job.result() is not None)

        for rank, step, _ in kills:

            def is_due(start: dict, rank: int = rank, step: int = step) -> bool:
                return (start["rank"], start["size"]) == (rank, size) and start["step"] >= step

            victim = await_note(folder, "start", is_due, alive)
            earlier = [n["time"] for n in notes(folder, "start") if n["step"] == step - 1]
            time.sleep(dice.random() * (victim["time"] - min(earlier)))
            note(folder, "kill", task=victim["task"])
            os.kill(victim["pid"], signal.SIGKILL)
        return job.result()


@needs("torch")
class Elastic(Case):
    def test_rank_0_is_killed_and_replaced(self) -> None:
        program, options = [EXAMPLES / "elastic_ddp.py"], {"env": self.environment}
        output = run_with_kills(
            self.folder, 3, [(0, 20, 200)], program, random.Random(1), **options
        )
        results = self.assert_ended_alike(self.folder, 3)
        self.assertEqual(sorted(result["task"] for result in results), [1, 2, 3])
        self.assertIn(3, {each["task"] for each in notes(self.folder, "end")})
        self.assertEqual(output.count("the weights sum to 8.000"), 3, output)


def in_own_network(case: unittest.TestCase, command: Sequence[object]) -> list[object]:
    """For servers that listen on every interface, and give out the host's name."""
    setup = 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && hostname localhost && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--net", "--uts", "sh", "-c", setup, "sh"]
    if subprocess.run([*prefix, "true"], check=False, timeout=60).returncode:
        case.skipTest("it cannot make a network namespace")
    return [*prefix, *command]


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
