"""Times greedy decoding with DTensor's tensor parallelism, on groupcomm and on Gloo, interleaved.

Usage: gcrun -n 2 python bench/torch/tensor_parallel.py [--tokens N] [--samples N] [--threads N]

The feed-forward layers and the output layer are sharded. So is attention if the ranks divide the
key-value heads, of which the default model has 3. With one task, only the whole model is timed.
"""

import argparse
import copy
import os
import statistics
import sys
import time
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import Replicate
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    ParallelStyle,
    RowwiseParallel,
    parallelize_module,
)
from transformers import AutoModelForCausalLM, AutoTokenizer

import groupcomm

PROMPT = "The history of the steam engine begins"


class Timed:
    """Stands in for an operator that DTensor communicates with, whatever the backend."""

    seconds = 0.0

    def __init__(self, name: str) -> None:
        self.operator, self.calls = getattr(torch.ops._c10d_functional, name), 0
        setattr(torch.ops._c10d_functional, name, self)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.operator, name)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        start = time.perf_counter()
        result = self.operator(*arguments, **keywords)
        Timed.seconds += time.perf_counter() - start
        self.calls += 1
        return result


@dataclass
class Variant:
    name: str
    model: Any
    rates: list[float] = field(default_factory=list)
    shares: list[float] = field(default_factory=list)


def sharded(whole: Any, name: str, group: Any) -> Variant:
    # DTensor's caches take meshes of the same ranks and names for one, and would mix the groups.
    mesh = DeviceMesh.from_group(group, "cpu", mesh_dim_names=(name,))
    plan: dict[str, ParallelStyle] = {
        "model.layers.*.mlp.gate_proj": ColwiseParallel(),
        "model.layers.*.mlp.up_proj": ColwiseParallel(),
        "model.layers.*.mlp.down_proj": RowwiseParallel(),
        "lm_head": ColwiseParallel(output_layouts=Replicate()),
    }
    if whole.config.num_key_value_heads % mesh.size() == 0:
        plan |= {f"model.layers.*.self_attn.{part}_proj": ColwiseParallel() for part in "qkv"}
        plan["model.layers.*.self_attn.o_proj"] = RowwiseParallel()
    return Variant(name, parallelize_module(copy.deepcopy(whole), mesh, plan, src_data_rank=None))


@torch.no_grad()
def decode(variant: Variant, prompt: torch.Tensor, count: int) -> list[int]:
    """The tokens that follow the prompt. The pass over the prompt itself is not timed."""
    output = variant.model(prompt, use_cache=True)
    tokens = [int(output.logits[0, -1].argmax())]
    Timed.seconds, start = 0, time.perf_counter()
    for _ in range(count):
        output = variant.model(torch.tensor([tokens[-1:]]), cache=output.cache)
        tokens.append(int(output.logits[0, -1].argmax()))
    seconds = time.perf_counter() - start
    variant.rates.append(count / seconds)
    variant.shares.append(Timed.seconds / seconds)
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a Llama")
    parser.add_argument("--tokens", type=int, default=32, help="in a sample")
    parser.add_argument("--samples", type=int, default=7)
    parser.add_argument("--threads", type=int, default=1, help="of each process")
    options = parser.parse_args()
    if min(options.tokens, options.samples, options.threads) < 1:
        parser.error("each number must be at least 1")

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(options.threads)
    groupcomm.register_torch_backend()
    dist.init_process_group("groupcomm")
    rank, size, gloo = dist.get_rank(), dist.get_world_size(), dist.new_group(backend="gloo")
    prompt = torch.tensor([AutoTokenizer.from_pretrained(options.model).encode(PROMPT)])
    whole = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    variants = [alone := Variant("one process", whole)]
    if size > 1:
        variants += [sharded(whole, "groupcomm", dist.group.WORLD), sharded(whole, "Gloo", gloo)]
    *collectives, waits = map(Timed, ("all_reduce", "all_gather_into_tensor", "wait_tensor"))

    expected = decode(alone, prompt, options.tokens)
    for _ in range(options.samples + 1):
        for variant in variants:
            dist.barrier(gloo)  # It sleeps, so idle ranks take nothing from the lone process.
            if variant is alone and rank > 0:
                continue
            if (tokens := decode(variant, prompt, options.tokens)) != expected:
                sys.exit(f"{variant.name} decoded {tokens}, but the whole model {expected}")
    started = sum(each.calls for each in collectives)
    if size > 1 and not 0 < started <= waits.calls:
        sys.exit("this PyTorch communicates through operators that were not timed")

    if rank == 0:
        passes = 2 * (options.samples + 1) * (options.tokens + 1)
        print(f"{options.model}, float32, {size} ranks, {started // passes} collectives a token")
        for variant in variants:  # The samples before these were a warm-up.
            rates, shares = variant.rates[-options.samples :], variant.shares[-options.samples :]
            print(
                f"{variant.name}: {statistics.median(rates):.1f} tokens/s "
                f"({min(rates):.1f} to {max(rates):.1f}), "
                f"{statistics.median(shares):.0%} of rank 0's time in collectives"
            )
        print("The tokens agree.")
    dist.barrier(gloo)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
