"""How much of what the machine can do a piece of work uses."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mgir_specat.evaluation.cost import time_in_turns


def matrix_ceiling(device: torch.device, dtype: torch.dtype) -> float:
    """Multiply-accumulates a second, in the better of a large matrix product and a wide convolution."""
    side = 8192 if device.type == "cuda" else 1024
    matrix = torch.randn(side, side, device=device, dtype=dtype)
    images = torch.randn(1, 256, side // 16, side // 16, device=device, dtype=dtype)
    images = images.contiguous(memory_format=torch.channels_last)
    kernel = images.new_ones(256, 256, 3, 3)
    seconds = time_in_turns([lambda: matrix @ matrix, lambda: functional.conv2d(images, kernel, padding=1)], device, 7)
    return max(side**3 / seconds[0], images[0, 0].numel() * kernel.numel() / seconds[1])


def memory_ceiling(device: torch.device) -> float:
    """Bytes a second, read and written, in a copy too large for any cache."""
    source, target = torch.ones(2, 2**26, device=device)
    return 2 * source.nbytes / time_in_turns([lambda: target.copy_(source)], device, 7)[0]


class _Traffic(TorchDispatchMode):
    total = 0

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = operation(*args, **(kwargs or {}))
        if not operation.is_view:
            self.total += sum(leaf.nbytes for leaf in tree_leaves((args, output)) if isinstance(leaf, torch.Tensor))
        return output


def bytes_moved(run: Callable[[], object]) -> int:
    """What every operation of one call reads and writes, whether from a cache or from memory."""
    with _Traffic() as traffic:
        run()
    return traffic.total
