"""PyTorch jobs that lose tasks. ranks_elastic.py holds what each task does."""

import json
import tempfile
import unittest
from pathlib import Path

from groupcomm._torch import VERSION
from jobs import ENVIRONMENT, gcrun

STEPS = list(range(12))


def job(size: int, scenario: str, *words: str, restarts: int = 0, **rest) -> tuple[str, dict]:
    """The output, and the steps that each task which finished has applied."""
    options = ["--elastic", "--restarts", restarts]
    with tempfile.TemporaryDirectory() as folder:
        output = gcrun(size, "ranks_elastic.py", scenario, folder, *words, options=options, **rest)
        assert "exited with status" not in output, output  # An elastic job would survive that.
        files = Path(folder).glob("*.json")
        return output, {int(file.stem): json.loads(file.read_text()) for file in files}


class Quick(unittest.TestCase):
    def test_init_again_gives_survivors_and_joiners(self) -> None:
        self.assertEqual(job(3, "regroups", restarts=1)[0].count("regroups passed"), 2)

    @unittest.skipIf(VERSION < (2, 14), "it came with PyTorch 2.14")
    def test_reconfigure(self) -> None:
        for meeting in ("gcrun", "store"):
            self.assertEqual(job(3, "reconfigures", meeting)[0].count("reconfigures passed"), 2)

    def test_each_step_is_applied_once_whenever_a_task_dies(self) -> None:
        deaths = "0:2:backward", "2:4:gradients", "1:6:stepped", "3:11:stepped"
        self.assertEqual(job(6, "trains", *deaths)[1], {4: STEPS, 5: STEPS})

    def test_a_joiner_outlives_those_it_learned_from(self) -> None:
        events = "0:1:start", "2:3:wait", "1:7:end"
        applied = job(2, "trains", *events, restarts=1)[1]
        self.assertIn(applied, [{2: STEPS[first:]} for first in range(1, 5)])


class Long(unittest.TestCase):
    def test_losses_while_the_state_is_handed_over(self) -> None:
        # Task 3 dies as it takes the state, and task 1 as it is about to give it.
        events = "0:1:start", "3:3:wait", "3:-1:loading", "4:6:wait", "1:6:sending"
        applied = job(3, "trains", *events, restarts=2)[1]
        self.assertEqual(sorted(applied), [2, 4])
        self.assertEqual(applied[2], STEPS)
        self.assertEqual(applied[4], STEPS[applied[4][0] :])

    def test_a_frozen_task_is_left_behind(self) -> None:
        environment = ENVIRONMENT | {"GC_HEARTBEAT_TIMEOUT": "3"}
        applied = job(3, "trains", "0:5:backward:freeze", env=environment)[1]
        self.assertEqual(applied, {1: STEPS, 2: STEPS})

    def test_rank_0_freezes_as_the_others_call_its_store(self) -> None:
        environment = ENVIRONMENT | {"GC_HEARTBEAT_TIMEOUT": "3"}
        self.assertEqual(job(3, "freezes_with_its_store", env=environment)[0].count("met as 2"), 2)

    def test_ranks_that_fail_at_different_points_after_the_step_end_alike(self) -> None:
        self.assertEqual(job(2, "trains", "1:3:unfinished")[1], {0: STEPS, 1: STEPS})

    def test_a_loss_ends_what_was_started_in_a_subgroup(self) -> None:
        self.assertEqual(job(3, "abandons_a_subgroup")[0].count("the sum is 3"), 2)

    def test_other_errors_are_not_retried(self) -> None:
        self.assertEqual(job(2, "misuses")[0].count("misuses passed"), 2)
