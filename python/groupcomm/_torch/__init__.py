"""The `torch.distributed` backend. Every `import torch` loads this file, so it does little."""

import sys
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist

from .._errors import UnsupportedError

NAME = "groupcomm"
DEVICES = ("cpu", "cuda")
VERSION = tuple(int(part) for part in torch.__version__.split(".")[:2])


class _Plugins(dict[str, Any]):
    """PyTorch before 2.14 sets up "cpu:gloo" wrongly once `keys()` shows any plugin."""

    def keys(self) -> Any:
        return [name for name in self if name != NAME.upper()]


def check_version() -> None:
    if VERSION < (2, 11):
        raise UnsupportedError(f"groupcomm needs PyTorch 2.11 or later, not {torch.__version__}")


def _create(options: Any, _user_options: object) -> Any:
    check_version()
    from .creation import create

    return create(options, sys._getframe(1))


def register() -> None:
    if NAME in dist.Backend.backend_list:
        return
    dist.Backend.register_backend(NAME, _create, extended_api=True, devices=list(DEVICES))
    if VERSION < (2, 14):
        dist.Backend._plugins = _Plugins(dist.Backend._plugins)

    # Under gcrun, the ranks are whichever tasks are alive.
    handlers = sys.modules["torch.distributed.rendezvous"]._rendezvous_handlers
    usual = handlers["env"]

    def handler(url: str, **options: Any) -> Iterator[tuple[dist.Store, int, int]]:
        from .rendezvous import meet

        yield meet(usual, url, options)

    handlers["env"] = handler
