"""Data-parallel training in PyTorch that survives lost tasks and takes in new ones.

model = ElasticDDP(network, optimizer)
for step in model.steps(1000):
    with model.attempt():
        batch, weight = model.share(batch_for(step))
        optimizer.zero_grad()
        (weight * model(batch).mean()).backward()
        optimizer.step()
"""

import contextlib
import sys
from array import array
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, Protocol

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from . import register_torch_backend
from ._errors import InvalidError, MembershipError, TransportError
from ._torch import NAME, state
from ._torch.backend import Backend, backend_of

__all__ = ["ElasticDDP"]

# A rank's progress. Beyond these it counts one for a step, and one more once its block has ended.
# So ranks with the same odd progress may differ, and ranks with the same even one cannot.
_NO_STATE, _OWN_STATE, _SHARED_STATE = range(3)
_MOST_REGROUPS_IN_VAIN = 5


class Stateful(Protocol):
    def state_dict(self) -> Any: ...

    def load_state_dict(self, state: Any, /) -> Any: ...


def _wrap(module: torch.nn.Module) -> torch.nn.Module:
    return DistributedDataParallel(module, init_sync=False)


class ElasticDDP:
    """Takes the place of `DistributedDataParallel`, and of the calls that make the process group.

    Use it from one thread. After a loss, and when a task joins, it destroys every process group and
    makes a new default one.
    """

    module: torch.nn.Module
    ddp: torch.nn.Module
    """The wrapped module, which is made anew whenever the ranks change."""
    step: int
    """The number of steps applied. To resume from a checkpoint, set it before `steps`."""

    def __init__(
        self,
        module: torch.nn.Module,
        *stateful: Stateful,
        wrap: Callable[[torch.nn.Module], torch.nn.Module] = _wrap,
        timeout: timedelta | None = None,
    ) -> None:
        """`stateful` are the optimisers, and whatever else all ranks hold alike."""
        self.module, self.step = module, 0
        self._stateful = (module, *stateful)
        self._optimizers = [each for each in stateful if isinstance(each, torch.optim.Optimizer)]
        if not self._optimizers:
            raise InvalidError("ElasticDDP needs the optimiser, after the module")
        self._wrap, self._timeout = wrap, timeout
        self._progress = _NO_STATE
        self._entered = self._committed = self._attempted = self._broken = False
        self._regroups_in_vain = self._others_count = 0

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.ddp(*arguments, **keywords)

    def share(self, batch: Any) -> tuple[Any, float]:
        """This rank's slice of a whole batch, and the weight for its mean loss.

        With that weight, the gradient is the whole batch's for any number of ranks.
        """
        rank, size, length = dist.get_rank(), dist.get_world_size(), len(batch)
        if length < size:
            raise InvalidError(f"a batch of {length} cannot be shared among {size} ranks")
        start, end = length * rank // size, length * (rank + 1) // size
        return batch[start:end], (end - start) * size / length

    def steps(self, count: int) -> Iterator[int]:
        """The steps up to `count`. One that failed comes again, and a joiner starts in the middle.

        It ends on all survivors alike. Every step must have one `attempt`. It may be called again
        with a higher count, as for each epoch.
        """
        while True:
            if self._broken or not self._entered:
                self._regroup(count)
            if self._broken:
                continue
            if self.step >= count and count < self._others_count:
                return  # The others ended this loop before this task joined.
            with self._surviving():
                world = self._backend.job.world
                if self.step >= count:
                    self._agree(not world.revoked)
                    return
                self._broken = self._backend.job.shared and world.poll()
            if self._broken:
                continue
            self._attempted = False
            yield self.step
            if not self._attempted:
                raise InvalidError("each step needs a `with attempt():` around its work")

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Surrounds a step's forward and backward passes, and its update.

        The first optimiser steps only once every survivor has reached it. If a loss comes earlier,
        the block ends, and the step is repeated. If one comes later, the step counts.
        """
        if self._attempted:
            raise InvalidError("a step has only one attempt")
        self._attempted, self._committed = True, False
        with self._surviving(), contextlib.ExitStack() as hooks:
            for optimizer in self._optimizers:
                hooks.enter_context(optimizer.register_step_pre_hook(self._before_step))
            yield
            self._commit()
            self._progress += 1

    def _agree(self, vote: bool) -> None:
        if not self._backend.job.world.agree(vote):
            raise MembershipError("another rank failed in this step")

    def _before_step(self, _: object, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        if any(map(callable, (*arguments, *keywords.values()))):
            raise InvalidError("ElasticDDP needs the gradients before step(), so takes no closure")
        self._commit()

    def _commit(self) -> None:
        if not self._committed:
            self._agree(True)
            self._committed, self._regroups_in_vain = True, 0
            self.step += 1
            self._progress = _SHARED_STATE + 2 * self.step - 1

    def _is_survivable(self, error: Exception) -> bool:
        if not self._backend.job.shared:
            return False
        # PyTorch turns most errors into a RuntimeError, so the group is asked for the cause.
        return isinstance(self._backend.failure() or error, (MembershipError, TransportError))

    @contextlib.contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._regroups_in_vain >= _MOST_REGROUPS_IN_VAIN or not self._is_survivable(error):
                raise
            self._broken = True

    def _make_process_group(self) -> Backend:
        if self._entered:
            if hasattr(self, "ddp"):
                self.ddp._remove_autograd_hooks()  # type: ignore[operator]
                del self.ddp
            dist.destroy_process_group()
        if not dist.is_initialized():
            register_torch_backend()
            hook = sys.excepthook  # Each start would wrap it once more.
            dist.init_process_group(NAME, timeout=self._timeout)
            sys.excepthook = hook
        if dist.get_backend() != NAME or not (backend := backend_of()):
            raise InvalidError(f'ElasticDDP needs the backend "{NAME}", not "{dist.get_backend()}"')
        return backend

    def _regroup(self, count: int) -> None:
        self._backend = self._make_process_group()
        job = self._backend.job
        if not self._entered:
            self._timeout = self._backend.options._timeout
            self._progress = _NO_STATE if job.came_late else _OWN_STATE
        change = job.world.change
        self._regroups_in_vain += self._entered and not (change.left or change.joined)
        self._entered, self._broken = True, False
        self.module.zero_grad()
        holders = True
        with self._surviving():
            if holders := self._take_state(count):
                self.ddp = self._wrap(self.module)
        if not holders:
            raise MembershipError("every task that held the model was lost")

    def _take_state(self, count: int) -> bool:
        """Brings every rank level with the most advanced one. False if none has the state."""
        group = self._backend._group
        pairs = array("q", [0, 0] * group.size)
        group.allgather(array("q", [self._progress, count]), pairs)
        everyone, self._others_count = pairs[::2], max(pairs[1::2])
        best = max(everyone)
        may_differ = best % 2 == 1
        if best == _NO_STATE:
            return False
        if best == min(everyone) and not may_differ:
            return True
        source = everyone.index(best)
        if group.rank == source:
            state.send(group, (self.step, [each.state_dict() for each in self._stateful]))
        else:
            behind = self._progress < best or may_differ
            if received := state.receive(group, source, keep=behind):
                self.step, states = received
                for each, own in zip(self._stateful, states, strict=True):
                    each.load_state_dict(own)
        self._progress = best + may_differ
        return True
