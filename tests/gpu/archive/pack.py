#!/usr/bin/env python3
"""Packs a build's GPU tests and benchmarks, with all that they need but NVIDIA's libraries."""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[2]
MOST_BYTES = 55_000_000
# What the tests' commands do not name.
BUILT = [
    "lib/libgroupcomm-cuda.so",
    "lib/libgroupcomm-ml-nccl.so",
    "lib/libgroupcomm-nccl.so",
    "bin/bench-gpu-trainer",
    "bin/bench-nccl",
    "bin/gc-bgd",
    "bin/gc-mlp",
    "bin/gc-sequence",
    "python/groupcomm/*.*",
    "python/groupcomm/_torch/*.py",
    "python/groupcomm/ml/*.py",
    "tests/stand-in/*.so.*",
    "tests/cuda-stand-in/*.so",
    "tests/joint-stand-in/*.so",
]
SCRIPTS = [
    "bench/gpu-trainer/run.py",
    "tests/gpu/two-ranks",
    "tests/ml/examples/*.sh",
    "tests/ml/nn/pytorch/*.py",
    "tests/python/*.py",
    "LICENSE",
]
# NVIDIA's libraries run on the machine's own C and C++ libraries, so these stay its own too.
NOT_PACKED = re.compile(r"lib(cu|nccl|nv|(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so)")


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


class Tree:
    """The archive's files: build/ and source/ mirror those folders, and lib/ has the libraries."""

    def __init__(self, root: Path, build: Path) -> None:
        self.root = root
        self.build = build

    def copy(self, file: Path, place: str | Path) -> None:
        target = self.root / place
        if target.exists():
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target)
        with file.open("rb") as stream:
            if stream.read(4) != b"\x7fELF":
                return
        output("strip", "--strip-debug", target)
        for name, path in re.findall(r"(\S+) => (/.*) \(0x", output("ldd", file)):
            if not NOT_PACKED.match(name):
                is_own = Path(path).is_relative_to(self.build)
                self.copy(Path(path), f"build/lib/{name}" if is_own else f"lib/{name}")

    def word(self, text: str) -> str:
        """A word of a command for the runner's shell. A file that it names is packed."""
        path = Path(text)
        for name, folder in [("build", self.build), ("source", SOURCE)]:
            if path.is_relative_to(folder):
                place = name / path.relative_to(folder)
                if path.is_file():
                    self.copy(path, place)
                return f'"$root"/{shlex.quote(str(place))}'
        return shlex.quote(text)


def list_tests(tree: Tree) -> str:
    listing = output("ctest", "--test-dir", tree.build, "-L", "^gpu$", "--show-only=json-v1")
    lines = []
    for test in json.loads(listing)["tests"]:
        properties = {each["name"]: each["value"] for each in test["properties"]}
        # The first word only skips where there is no GPU.
        command = ["env", *properties.get("ENVIRONMENT", []), *test["command"][1:]]
        words = ["add_test", test["name"], " ".join(properties["LABELS"]), *command]
        lines.append(" ".join(map(tree.word, words)) + "\n")
    return "".join(lines)


def fill(tree: Tree) -> None:
    for folder, patterns in [(tree.build, BUILT), (SOURCE, SCRIPTS)]:
        for pattern in patterns:
            files = list(folder.glob(pattern))
            if not files:
                needs = "CUDA, NCCL, cuDNN, Python's headers and bench/"
                sys.exit(f"{folder / pattern} is missing: build with {needs}")
            for file in files:
                tree.word(str(file))
    (tree.root / "tests.list").write_text(list_tests(tree))
    tree.copy(HERE / "run", "run")
    # It is loaded on first use, so ldd does not list it.
    fabric = Path(output("pkg-config", "--variable=libdir", "libfabric").strip())
    tree.copy(fabric / "libfabric.so.1", "lib/libfabric.so.1")
    data = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
    shutil.copytree(data, tree.root / "fashion-mnist")
    (tree.root / "fashion-mnist/README").write_text(
        "Fashion-MNIST, by Zalando Research, is under the MIT licence.\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("archive", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "groupcomm-gpu")
        fill(Tree(root, options.build.resolve()))
        with tarfile.open(options.archive, "w:gz", compresslevel=6) as archive:
            archive.add(root, root.name)
    size = options.archive.stat().st_size
    print(f"{options.archive}: {size / 1e6:.1f} MB")
    if size >= MOST_BYTES:
        sys.exit(f"that is not under {MOST_BYTES / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
