"""Fine-tunes distilgpt2 twice: undisturbed, and while its tasks are killed. It needs 10 GB."""

import itertools
import random
import statistics
from pathlib import Path

from test_recipes import EXAMPLES, ROOT, Case, needs, notes, run_with_kills

MODEL, TEXT = "distilbert/distilgpt2", ROOT / "LICENSE"
SIZE, KILLS, STEPS_A_KILL = 3, 4, 7
STEPS = KILLS * STEPS_A_KILL + 2


def loss_of(model: object) -> float:
    """Over the whole text, in passages as long as those of the training."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    torch.set_num_threads(1)
    tokens = AutoTokenizer.from_pretrained(model).encode(TEXT.read_text(), verbose=False)
    passages = torch.tensor(tokens).unfold(0, 32, 32)
    network = AutoModelForCausalLM.from_pretrained(model)
    with torch.no_grad():
        losses = [network(part, labels=part).loss * len(part) for part in passages.split(16)]
    return float(sum(losses)) / len(passages)


def pauses(folder: Path) -> dict[str, list[float]]:
    """Seconds without training: from a kill, and from the last step before a newcomer's first."""
    starts, found = notes(folder, "start"), {"loss": [], "join": []}
    for kill in notes(folder, "kill"):
        later = (n for n in starts if n["time"] > kill["time"] and kill["task"] not in n["members"])
        found["loss"].append(next(later)["time"] - kill["time"])
    for task in range(SIZE, SIZE + KILLS):
        first = next(n["time"] for n in starts if n["task"] == task)
        found["join"].append(
            first - max(n["time"] for n in notes(folder, "end") if n["time"] < first)
        )
    return found


@needs("torch", "transformers")
class Finetune(Case):
    def tune(self, name: str, kills: list[tuple[int, int, int]], dice: random.Random) -> Path:
        (folder := self.folder / name).mkdir()
        program = [EXAMPLES / "finetune.py", TEXT, folder / "model", "--steps", STEPS]
        run_with_kills(folder, SIZE, kills, program, dice, limit=900, env=self.environment)
        results = self.assert_ended_alike(folder, SIZE)
        self.assertEqual([result["step"] for result in results], [STEPS] * SIZE)
        return folder

    def test_kills_do_not_change_the_outcome(self) -> None:
        dice, kills = random.Random(1), []
        for index in range(KILLS):
            rank = dice.randrange(1, SIZE) if index % 2 else 0
            first = index * STEPS_A_KILL
            kills.append((rank, first + dice.randrange(2, 4), first + STEPS_A_KILL - 1))
        start = loss_of(MODEL)  # It downloads the model, so that the tasks need not.
        calm, stormy = self.tune("calm", [], dice), self.tune("stormy", kills, dice)

        killed = {kill["task"] for kill in notes(stormy, "kill")}
        survivors = {result["task"] for result in notes(stormy, "result")}
        self.assertEqual(sorted([*killed, *survivors]), list(range(SIZE + KILLS)))
        for task in range(SIZE + KILLS):
            applied = [end["step"] for end in notes(stormy, "end") if end["task"] == task]
            self.assertTrue(applied, f"task {task} never trained")
            self.assertEqual(applied, list(range(applied[0], applied[-1] + 1)))

        undisturbed, disturbed = loss_of(calm / "model"), loss_of(stormy / "model")
        times = [end["time"] for end in notes(calm, "end") if end["task"] == 0]
        step = statistics.median(b - a for a, b in itertools.pairwise(times))
        print(f"\n{STEPS} steps of {step:.1f} s, {KILLS} kills and as many joins")
        print(f"loss: {start:.6f} at first, {undisturbed:.6f} calm, {disturbed:.6f} with kills")
        for cause, seconds in pauses(stormy).items():
            print(f"pauses for a {cause}:", *(f"{each:.2f} s" for each in seconds), flush=True)
        self.assertLess(disturbed, start - 1)
        self.assertAlmostEqual(disturbed, undisturbed, delta=0.001)
