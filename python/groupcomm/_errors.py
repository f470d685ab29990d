"""An exception for each status."""

import builtins


class Error(RuntimeError):
    """Any failure in groupcomm. `status` is the C library's name for it."""

    status = ""


class InvalidError(Error, ValueError):
    """A bad argument or setting."""

    status = "GC_ERR_INVALID"


class MembershipError(Error):
    """A task was lost or has left."""

    status = "GC_ERR_MEMBERSHIP"


class MismatchError(Error):
    """Ranks made different calls."""

    status = "GC_ERR_MISMATCH"


class TimeoutError(Error, builtins.TimeoutError):
    """A wait outlasted its limit."""

    status = "GC_ERR_TIMEOUT"


class DriverError(Error):
    """The driver refused this task, or is lost. Final."""

    status = "GC_ERR_DRIVER"


class EvictedError(Error):
    """This task was silent for too long and is out. Final."""

    status = "GC_ERR_EVICTED"


class AbortedError(Error):
    """A member aborted the group, or was interrupted."""

    status = "GC_ERR_ABORTED"


class CallbackError(Error):
    """A function of the program's, such as a kvstore's updater, raised."""

    status = "GC_ERR_CALLBACK"


class TransportError(Error):
    """The network failed between live tasks."""

    status = "GC_ERR_TRANSPORT"


class NotFoundError(Error, LookupError):
    """Nothing has that name or id."""

    status = "GC_ERR_NOT_FOUND"


class TruncatedError(Error):
    """A message is longer than the array given for it. It stays queued."""

    status = "GC_ERR_TRUNCATED"


class DeviceError(Error):
    """There is no usable GPU, or it failed."""

    status = "GC_ERR_DEVICE"


class UnsupportedError(Error):
    """Valid, but not offered by this build or machine."""

    status = "GC_ERR_UNSUPPORTED"


_BY_STATUS = {kind.status: kind for kind in Error.__subclasses__()}
for _kind in (Error, *_BY_STATUS.values()):
    _kind.__module__ = "groupcomm"


def make_error(status: str, text: str) -> Error:
    error = _BY_STATUS.get(status, Error)(text)
    error.status = status
    return error
