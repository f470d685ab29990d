"""`torch.cuda` for a CPU build of PyTorch, on tests/gpu/stand_in/torch_device.cpp."""

import contextlib
import ctypes
import fcntl
import hashlib
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

import torch

from jobs import HERE, run

SOURCE = HERE.parent / "gpu/stand_in/torch_device.cpp"
LIBRARIES = Path(shutil.which("gcrun")).parents[1] / "tests/stand-in"
TORCH = Path(torch.__file__).parent

_device: ctypes.CDLL


def build() -> Path:
    """The device's library, which is compiled once for each installation of PyTorch."""
    digest = hashlib.sha256(f"{TORCH} {torch.__version__}".encode() + SOURCE.read_bytes())
    library = LIBRARIES.parent / f"torch-device-{digest.hexdigest()[:12]}.so"
    with library.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            compiler = [os.environ.get("CXX", "c++"), "-std=c++20", "-shared", "-fPIC"]
            # conda keeps PyTorch's headers and libraries with all others.
            root = TORCH if (TORCH / "include/ATen").exists() else Path(sys.prefix)
            folders = ["-isystem", root / "include", "-L", root / "lib", "-L", LIBRARIES]
            output = library.with_suffix(".part")
            links = ["-ltorch_cpu", "-lc10", "-lcudart"]
            run([*compiler, *folders, SOURCE, *links, "-o", output], limit=300)
            output.rename(library)
    return library


class Stream(torch.Stream):
    def __new__(cls, device=None, priority: int = 0, **identity) -> Self:
        if identity:
            return super().__new__(cls, **identity)
        return super().__new__(cls, _resolved(device), priority=priority)

    @property
    def cuda_stream(self) -> int:
        return self.stream_id


def _resolved(device) -> torch.device:
    index = device if device is None or isinstance(device, int) else torch.device(device).index
    return torch.device("cuda", torch._C._accelerator_getDeviceIndex() if index is None else index)


def _current_stream(device=None) -> Stream:
    own = torch._C._accelerator_getStream(_resolved(device).index)
    return Stream(
        stream_id=own.stream_id, device_index=own.device_index, device_type=own.device_type
    )


def _resize(storage: torch.UntypedStorage, size: int) -> torch.UntypedStorage:
    if storage.device.type != "cuda":
        return torch._C.StorageBase.resize_(storage, size)
    _device.torch_device_resize(ctypes.c_void_p(storage._cdata), ctypes.c_size_t(size))
    return storage


def _hold() -> Callable[[], object]:
    """Stops the current stream, and returns what lets it go on."""
    latch = ctypes.c_void_p(_device.torch_device_hold())
    return lambda: ctypes.CDLL(None).sem_post(latch)


def install() -> None:
    """Fills in the bindings that only a CUDA build has, from those for any accelerator."""
    global _device
    _device = ctypes.CDLL(build())
    _device.torch_device_hold.restype = ctypes.c_void_p
    vars(torch.cuda).update(
        _lazy_init=lambda: None,
        _exchange_device=torch._C._accelerator_exchangeDevice,
        _maybe_exchange_device=torch._C._accelerator_maybeExchangeDevice,
        _sleep=lambda cycles: threading.Timer(cycles / 2e9, _hold()).start(),
        is_available=lambda: True,
        is_initialized=lambda: True,
        manual_seed_all=lambda seed: None,
        is_current_stream_capturing=lambda: False,
        device_count=lambda: 8,
        get_device_capability=lambda device=None: (9, 0),
        current_device=torch._C._accelerator_getDeviceIndex,
        set_device=lambda device: torch._C._accelerator_setDeviceIndex(_resolved(device).index),
        current_stream=_current_stream,
        set_stream=torch._C._accelerator_setStream,
        synchronize=lambda device=None: torch._C._accelerator_synchronizeDevice(0),
        Stream=Stream,
        Event=torch.Event,
    )
    torch.UntypedStorage.resize_ = _resize


@contextlib.contextmanager
def held() -> Iterator[None]:
    """The current stream runs nothing more until the block has ended."""
    release = _hold()
    try:
        yield
    finally:
        release()


@contextlib.contextmanager
def slow_copies() -> Iterator[None]:
    """Copies within the GPU or to it take long, so that whoever does not wait for one is ahead."""
    _device.torch_device_slow_down(50_000)
    try:
        yield
    finally:
        _device.torch_device_slow_down(0)
