"""CUDA's streams, as collectives use them.

NCCL's backend lets a stream run on behind a collective, and ends the process if that fails. Here a
failure is survived, so nothing may use a result before the host knows it to be good. Every wait
therefore blocks the host, and streams only have to order what comes before a call.
"""

import contextlib
from collections.abc import Iterator

import torch


def mark(device: torch.device) -> torch.cuda.Event:
    """The point that the program's work has reached."""
    return torch.cuda.current_stream(device).record_event()


class SideStreams:
    """A group's stream on each GPU, so that what it starts overlaps the program's later work."""

    def __init__(self) -> None:
        self._streams: dict[torch.device, torch.cuda.Stream] = {}

    def follow(self, device: torch.device) -> int:
        """The stream, which first waits for the program's work so far."""
        if device not in self._streams:
            self._streams[device] = torch.cuda.Stream(device, priority=-1)
        stream = self._streams[device]
        stream.wait_event(mark(device))
        return stream.cuda_stream


_detours = SideStreams()


def current_stream(device: torch.device) -> int:
    """The program's stream, or one that follows it where CUDA has no handle for that."""
    stream = torch.cuda.current_stream(device).cuda_stream
    # 0 means the default stream of the thread's GPU, whichever that is.
    if stream or device.index == torch.cuda.current_device():
        return stream
    return _detours.follow(device)


@contextlib.contextmanager
def completed(device: torch.device, after: torch.cuda.Event) -> Iterator[None]:
    """Runs the block's work behind `after`, but not behind later work, and waits for it."""
    stream = torch.cuda.Stream(device)
    stream.wait_event(after)
    # Alone, the stream's guard would go back to the thread's GPU, and so make a context there.
    with torch.cuda.device(device), torch.cuda.stream(stream):
        yield
    stream.synchronize()
