"""Compares outputs and gradients with PyTorch's, and files with the safetensors package's."""

import itertools
import sys
import tempfile
from ctypes import byref, c_char_p

import torch
from compare_attention import compare_attention
from compare_rnn import compare_rnns
from judge import Judge
from library import Library, OptimiserSpec
from safetensors import safe_open
from safetensors.torch import save_file
from torch.nn import functional

SHAPES = [(5,), (33, 10), (2, 3, 300)]


def compare_linear(judge: Judge) -> None:
    for shape, biased in itertools.product(SHAPES, (False, True)):
        judge.begin("linear", (shape, biased))
        inputs = {"input": judge.random(*shape), "weight": judge.random(7, shape[-1])}
        if biased:
            inputs["bias"] = judge.random(7)
        outputs = {"y": functional.linear(**inputs)}
        v, d = judge.prepare(inputs, outputs)
        judge.library.call(
            "linear_forward", None, v["input"], v["weight"], v.get("bias"), v["y"]
        )
        derived = d["y"], d["input"], d["weight"], d.get("bias")
        judge.library.call("linear_backward", None, v["input"], v["weight"], *derived)
        judge.finish(inputs, outputs, v, d)


def compare_activations(judge: Judge) -> None:
    for kind, c, function in [
        (0, 0.0, torch.clone),
        (1, 0.0, torch.relu),
        (2, 0.0, torch.sigmoid),
        (3, 0.0, torch.tanh),
        (4, 0.0, functional.relu6),
        (4, 1.5, lambda x: functional.hardtanh(x, 0, 1.5)),
        (5, 0.0, functional.elu),
        (5, 0.4, lambda x: functional.elu(x, 0.4)),
        (6, 0.0, functional.silu),
        (6, 1.7, lambda x: functional.silu(1.7 * x) / 1.7),
    ]:
        judge.begin("activation", (kind, c))
        inputs = {
            "x": (torch.arange(-400, 400, dtype=judge.dtype) / 16).requires_grad_()
        }
        outputs = {"y": function(inputs["x"])}
        v, d = judge.prepare(inputs, outputs)
        judge.library.call("activation_forward", None, kind, c, v["x"], v["y"])
        judge.library.call("activation_backward", None, kind, c, v["x"], d["y"], d["x"])
        judge.finish(inputs, outputs, v, d)


def compare_softmax(judge: Judge) -> None:
    ours = judge.library
    for shape, scale in itertools.product(SHAPES, (1, 50)):
        for kind, function in enumerate([torch.softmax, torch.log_softmax]):
            judge.begin("softmax", (shape, scale, kind))
            inputs = {"x": (judge.random(*shape) * scale).detach().requires_grad_()}
            outputs = {"y": function(inputs["x"], -1)}
            v, d = judge.prepare(inputs, outputs)
            ours.call("softmax_forward", None, kind, v["x"], v["y"])
            ours.call("softmax_backward", None, kind, v["y"], d["y"], d["x"])
            judge.finish(inputs, outputs, v, d)

        judge.begin("cross-entropy", (shape, scale))
        x = (judge.random(*shape) * scale).detach().requires_grad_()
        labels = torch.randint(shape[-1], shape[:-1])
        loss = functional.cross_entropy(x.reshape(-1, shape[-1]), labels.reshape(-1))
        loss.backward()
        our_loss, dx = ours.blank(loss), ours.blank(x)
        ours.call(
            "softmax_cross_entropy", None, ours.put(x), ours.put(labels), our_loss, dx
        )
        judge.finish({"x": x}, {"loss": loss}, {"loss": our_loss}, {"x": dx})


def compare_dropout(judge: Judge) -> None:
    ours = judge.library
    for p in (0.0, 0.1, 0.5, 0.9, 1.0):
        judge.begin("dropout", p)
        x = judge.random(40, 50)
        # Only the choice of elements is ours: the scale is what PyTorch gives those it keeps.
        kept = ours.drop(ours.dropout(p, 9), x) != 0
        inputs, outputs = (
            {"x": x},
            {"y": x * kept * functional.dropout(torch.ones_like(x), p).max()},
        )
        v, d = judge.prepare(inputs, outputs)
        tape = ours.make("tape_create")
        ours.call("dropout_forward", None, ours.dropout(p, 9), v["x"], v["y"], tape)
        ours.call("dropout_backward", None, tape, d["y"], d["x"])
        judge.finish(inputs, outputs, v, d)


def compare_optimisers(judge: Judge) -> None:
    ours = judge.library
    for kind, momentum, decay in [(0, 0, 0), (0, 0.9, 0.01), (1, 0, 0), (1, 0, 0.01)]:
        judge.begin("optimiser", (kind, momentum, decay))
        weights = judge.random(20, 30)
        # PyTorch adds Adam's epsilon after the bias correction, so it is made negligible here.
        theirs = (
            torch.optim.Adam([weights], 0.05, eps=1e-30, weight_decay=decay)
            if kind
            else torch.optim.SGD([weights], 0.05, momentum, weight_decay=decay)
        )
        options = {"epsilon": 1e-30} if kind else {"momentum": momentum}
        spec = OptimiserSpec(
            kind=kind, learning_rate=0.05, weight_decay=decay, **options
        )
        our_weights = ours.put(weights)
        optimiser = ours.make("optimiser_create", None, spec, our_weights)
        for _ in range(20):
            weights.grad = torch.randn_like(weights)
            ours.call(
                "optimiser_step", None, optimiser, ours.put(weights.grad), our_weights
            )
            theirs.step()
        judge.same("weights", our_weights, weights)


def exchange_files(ours: Library, folder: str) -> None:
    """Their file through our reader, DLPack and our writer, and back into their reader."""
    kinds = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    kinds += ["float16", "bfloat16", "float32", "float64"]
    tensors = {
        kind: (torch.rand(3, 1, 5) * 100).to(getattr(torch, kind)) for kind in kinds
    }
    tensors |= {'scalar "é"\n': torch.tensor(2.5), "empty": torch.zeros(4, 0)}
    metadata = {"format": "pt", 'a "key"': "line\nbreak \\ ü"}
    save_file(tensors, folder + "/theirs", metadata)

    checkpoint = ours.make("checkpoint_load", None, folder + "/theirs")
    text = c_char_p()
    ours.call("checkpoint_get_metadata", checkpoint, 'a "key"', byref(text))
    assert text.value == metadata['a "key"'].encode()
    ours.call("checkpoint_save", None, checkpoint, folder + "/ours")
    with safe_open(folder + "/ours", "pt") as file:
        assert file.metadata() == metadata
        assert set(file.keys()) == set(tensors)
        for name, tensor in tensors.items():
            for copy in (
                ours.export(ours.make("checkpoint_get", checkpoint, name)),
                file.get_tensor(name),
            ):
                torch.testing.assert_close(copy, tensor, rtol=0, atol=0)
    print(f"safetensors and DLPack: {len(tensors)} tensors exchanged")


def main(path: str, device: str) -> None:
    ours = Library(path)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    if device == "cpu":
        with tempfile.TemporaryDirectory() as folder:
            exchange_files(ours, folder)
    ours.call("context_set_mode", None, int(device == "gpu"))

    print("PyTorch", torch.__version__)
    for dtype in (torch.float32, torch.float64):
        judge = Judge(ours, dtype)
        compare_linear(judge)
        compare_activations(judge)
        compare_softmax(judge)
        compare_dropout(judge)
        compare_optimisers(judge)
        compare_attention(judge)
        compare_rnns(judge, predictable_masks=device == "cpu")
        for layer, cases in judge.cases.items():
            print(
                f"{dtype} {layer:13} {cases:4} cases, largest error {judge.worst[layer]:.1e}"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
