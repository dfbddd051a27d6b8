"""The few CUDA driver calls that torch does not offer.

torch's own IPC shares a whole segment of its caching allocator, which could hold the reference's
results too. Memory that a sandbox may see is therefore allocated by itself, here.
"""

import ctypes
from functools import cache

import torch

from workers.harness.wire import Message

# The driver packs smaller allocations into one shareable page.
_PAGE_BYTES = 2 << 20
_LAZY_PEER_ACCESS = 1
_LIMIT_PERSISTING_L2 = 6
_MEMORY_CLOCK_KHZ, _BUS_WIDTH_BITS, _L2_BYTES, _MAX_PERSISTING_L2_BYTES = 36, 37, 38, 108


class DriverError(RuntimeError):
    pass


class _IpcHandle(ctypes.Structure):
    _fields_ = (("reserved", ctypes.c_ubyte * 64),)


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_driver(), name)(*arguments):
        raise DriverError(f"{name} failed with CUDA error {status}")


@cache
def _attribute(number: int) -> int:
    device, value = ctypes.c_int(), ctypes.c_int()
    _call("cuDeviceGet", ctypes.byref(device), torch.cuda.current_device())
    _call("cuDeviceGetAttribute", ctypes.byref(value), number, device)
    return value.value


def l2_bytes() -> int:
    return _attribute(_L2_BYTES)


def peak_bytes_per_second() -> int:
    """Two transfers a clock, over the whole bus."""
    return 2 * _attribute(_MEMORY_CLOCK_KHZ) * 1000 * _attribute(_BUS_WIDTH_BITS) // 8


class CacheFlusher:
    def __init__(self) -> None:
        self._buffer = torch.empty(2 * l2_bytes(), dtype=torch.int8, device="cuda")

    def unpin(self) -> None:
        """Lines that a kernel marked as persisting would survive the flush."""
        if not _attribute(_MAX_PERSISTING_L2_BYTES):
            return
        _call("cuCtxResetPersistingL2Cache")
        quota = ctypes.c_size_t()
        _call("cuCtxGetLimit", ctypes.byref(quota), _LIMIT_PERSISTING_L2)
        if quota.value:
            _call("cuCtxSetLimit", _LIMIT_PERSISTING_L2, ctypes.c_size_t(0))

    def flush(self) -> None:
        self._buffer.zero_()


class Allocation:
    """Device memory that another process can map, with nothing else in it."""

    def __init__(self, address: ctypes.c_uint64, size: int, release: str) -> None:
        self._address, self._size, self._release = address, size, release
        self.__cuda_array_interface__ = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (address.value, False),
            "strides": None,
            "version": 2,
        }
        self.block = torch.as_tensor(self, device="cuda")
        if self.block.data_ptr() != address.value:
            raise DriverError("torch copied shared device memory instead of viewing it")

    @classmethod
    def create(cls, size: int) -> "Allocation":
        torch.cuda.synchronize()  # Also makes torch's context current on this thread.
        address, padded = ctypes.c_uint64(), ctypes.c_size_t(-(-size // _PAGE_BYTES) * _PAGE_BYTES)
        _call("cuMemAlloc_v2", ctypes.byref(address), padded)
        # Memory that this process freed earlier may come back uncleared.
        _call("cuMemsetD8_v2", address, ctypes.c_ubyte(0), padded)
        torch.cuda.synchronize()
        return cls(address, size, "cuMemFree_v2")

    def share(self) -> Message:
        handle = _IpcHandle()
        _call("cuIpcGetMemHandle", ctypes.byref(handle), self._address)
        return {"handle": bytes(handle).hex(), "size": self._size}

    @classmethod
    def open(cls, shared: Message) -> "Allocation":
        torch.cuda.synchronize()
        address = ctypes.c_uint64()
        handle = _IpcHandle.from_buffer_copy(bytes.fromhex(shared["handle"]))
        _call("cuIpcOpenMemHandle_v2", ctypes.byref(address), handle, _LAZY_PEER_ACCESS)
        return cls(address, shared["size"], "cuIpcCloseMemHandle")

    def close(self) -> None:
        del self.block
        _call(self._release, self._address)
