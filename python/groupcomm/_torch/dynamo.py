"""Keeps `torch.compile` out of the backend, which compiled code calls through C++."""

import inspect
from typing import Any, TypeVar

import torch

T = TypeVar("T", bound=type)

# torch.compiler.disable would import the compiler, which takes seconds, and slow every call.
_frames: Any = torch._C._dynamo.eval_frame


def untraced(cls: T) -> T:
    """Dynamo skips the methods that the class defines, and all that they call."""
    skip = _frames._FrameExecStrategy(_frames._FrameAction.SKIP, _frames._FrameAction.SKIP)
    for member in vars(cls).values():
        function = member.fget if isinstance(member, property) else member
        if inspect.isfunction(function):
            _frames.set_code_exec_strategy(function.__code__, skip)
    return cls
