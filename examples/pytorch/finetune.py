"""Fine-tunes distilgpt2 on a text file, while tasks die and others take their places.

Usage: gcrun -n 3 --elastic --restarts 10 python finetune.py TEXT_FILE OUTPUT_FOLDER

Kill any task as it runs. No checkpoint is read: a replacement gets its state from a survivor.
"""

import argparse
from pathlib import Path

import torch
import torch.distributed as dist
from transformers import AutoModelForCausalLM, AutoTokenizer

from groupcomm.elastic import ElasticDDP

MODEL = "distilbert/distilgpt2"


def main() -> None:
    parser = argparse.ArgumentParser(description="Fine-tunes distilgpt2 on a text file.")
    parser.add_argument("text", type=Path, help="the file to learn from, in UTF-8")
    parser.add_argument("output", type=Path, help="the folder for the tuned model")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch", type=int, default=6, help="passages a step, over all ranks")
    parser.add_argument("--length", type=int, default=32, help="tokens in a passage")
    options = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokens = tokenizer.encode(options.text.read_text("utf-8"), verbose=False)
    if len(tokens) < options.length:
        parser.error(f"{options.text} has {len(tokens)} tokens, too few for one passage")
    passages = torch.tensor(tokens).unfold(0, options.length, 1)

    # Without dropout, the result does not depend on how a batch is shared among the ranks.
    network = AutoModelForCausalLM.from_pretrained(MODEL).eval()
    optimizer = torch.optim.AdamW(network.parameters(), lr=1e-4, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.1, options.steps)
    model = ElasticDDP(network, optimizer, schedule)

    for step in model.steps(options.steps):
        with model.attempt():
            # The batch depends only on the step, so a repeat or a newcomer draws the same one.
            dice = torch.Generator().manual_seed(step)
            picks = torch.randint(len(passages), (options.batch,), generator=dice)
            batch, weight = model.share(passages[picks])
            optimizer.zero_grad()
            loss = model(batch, labels=batch).loss
            (weight * loss).backward()
            optimizer.step()
            schedule.step()
            if dist.get_rank() == 0:
                ranks = dist.get_world_size()
                print(f"step {step} on {ranks} ranks: rank 0's loss is {loss:.3f}", flush=True)

    if dist.get_rank() == 0:
        network.save_pretrained(options.output)
        tokenizer.save_pretrained(options.output)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
