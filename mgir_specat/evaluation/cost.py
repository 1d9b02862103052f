"""What a model costs to run."""

import time
import weakref
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode, sdpa_flop_count

from ..devices import synchronise
from ..inference.acceleration import plain
from ..inference.tiling import OVERLAP, WORKING_BYTES
from ..models.base import Reconstructor
from ..models.grid import Grid
from ..models.mgir.network import ImplicitVolume
from ..optics.camera import Camera
from ..optics.sensor import corrected


def _fused_attention(query: Sequence[int], key: Sequence[int], value: Sequence[int], *_: Any, **__: Any) -> int:
    return sdpa_flop_count(query, key, value)


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def count_macs(run: Callable[[], object]) -> int:
    """Multiply-accumulates in the convolutions, matrix products and attention of one call."""
    # Torch counts two operations for each, and has no formula for the CPU's fused attention.
    formulas = {torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: _fused_attention}
    with torch.no_grad(), FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        run()
    return counter.get_total_flops() // 2


def frame_macs(
    model: Reconstructor,
    frames: Tensor,
    camera: Camera,
    wavelengths: Sequence[float] | None = None,
    size: tuple[int, int] | None = None,
) -> int:
    """Those of the plain model, as its paper would count them, for a batch of frames and this output grid.

    Of a frame that would be tiled, the first rows are counted, and stand for the rest.
    """
    measurement, camera = corrected(frames[:1], camera)
    size = size or camera.size
    if camera.is_transposed:
        measurement, camera, size = measurement.mT, camera.along_rows, (size[1], size[0])
    height, width = camera.size
    row_bytes = max(model.bytes_per_voxel * camera.bands, model.bytes_per_pixel) * width
    rows = min(height, max(WORKING_BYTES // row_bytes // OVERLAP, 2) * OVERLAP)
    part = camera.crop(0, 0, rows, width)

    def count(output_rows: int) -> int:
        grid = Grid.over(part, wavelengths, (output_rows, size[1]))
        return count_macs(lambda: plain(model).predict(measurement[..., :rows, :], part, grid))

    output_rows = max(size[0] * rows // height, 1)
    if isinstance(model, ImplicitVolume) and output_rows > 3:
        # Its plain decoder takes far longer than a whole evaluation, and each row of queries costs the same.
        one = count(1)
        macs = one + (count(2) - one) * (output_rows - 1)
    else:
        macs = count(output_rows)
    return macs * len(frames) * height // rows


class _Allocations(TorchDispatchMode):
    """Follows the bytes of the tensors that operations create, on any device."""

    def __init__(self) -> None:
        super().__init__()
        self.live = self.peak = 0

    def _release(self, size: int) -> None:
        self.live -= size

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = operation(*args, **(kwargs or {}))
        old = _storages((args, kwargs))
        for key, storage in _storages(output).items():
            if key not in old:
                self.live += storage.nbytes()
                weakref.finalize(storage, self._release, storage.nbytes())
        self.peak = max(self.peak, self.live)
        return output


def _storages(values: Any) -> dict[int, torch.UntypedStorage]:
    found = [leaf.untyped_storage() for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]
    return {id(storage): storage for storage in found}


def peak_bytes(run: Callable[[], object]) -> int:
    """The most that one call holds in new tensors at a time. Kernels' own scratch space is not seen."""
    with _Allocations() as allocations:
        run()
    return allocations.peak


def time_in_turns(runs: Sequence[Callable[[], object]], device: torch.device, rounds: int) -> list[float]:
    """Each call's median seconds. Taking turns spreads a machine's changing speed evenly over them."""
    seconds: list[list[float]] = [[] for _ in runs]
    for _ in range(rounds + 1):
        for run, times in zip(runs, seconds, strict=True):
            synchronise(device)
            began = time.perf_counter()
            run()
            synchronise(device)
            times.append(time.perf_counter() - began)
    # The first round warms up.
    return [median(times[1:]) for times in seconds]
