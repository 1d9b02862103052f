"""Layers on (B, C, bands, H, W) volumes: thin 3-D convolutions, and MGIR's blocks."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from ...models.mgir.encoder import Block, ConvolutionMixer, SpectralSpatialDepthwise, per_voxel
from .chains import is_local
from .conditions import is_exactly, is_watched_inside, runs_eagerly_on_cpu
from .twin import accelerates

# Inputs of a dense convolution up to which it counts as thin.
FEW_CHANNELS = 8
# Elements of a block's input from which its MLP is run again in the backward pass.
RECOMPUTED_ELEMENTS = 2**23
# Elements of a block's input that a CPU takes at a time, so that it reuses memory and need not ask for fresh pages.
SLAB_ELEMENTS = 2**22


@accelerates(nn.Conv3d)
class FastConv3d(nn.Conv3d):
    """3x3x3 as 2-D convolutions over the bands' three taps: 3-D kernels are slow with few channels a group."""

    def _conv_forward(self, volume: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        is_usual = (self.kernel_size, self.padding, self.dilation) == ((3, 3, 3), (1, 1, 1), (1, 1, 1))
        if not (is_usual and self.padding_mode == "zeros" and volume.ndim == 5 and weight.shape[1] <= FEW_CHANNELS):
            return super()._conv_forward(volume, weight, bias)

        def convolved(planes: Tensor, kernel: Tensor, offset: Tensor | None) -> Tensor:
            images = planes.flatten(0, 1).contiguous().permute(0, 3, 1, 2)
            return functional.conv2d(images, kernel, offset, self.stride[1:], 1, 1, self.groups)

        padded = functional.pad(volume.movedim(1, -1), (0, 0, 0, 0, 0, 0, 1, 1))
        taps = [padded[:, tap : tap + volume.shape[2] : self.stride[0]] for tap in range(3)]
        if self.groups == 1:
            total = convolved(torch.cat(taps, 4), weight.transpose(1, 2).flatten(1, 2), bias)
        else:
            first, second, third = map(convolved, taps, weight.unbind(2), (bias, None, None))
            total = first.add_(second).add_(third)
        return total.unflatten(0, (len(volume), -1)).transpose(1, 2)


@accelerates(Block)
class FastBlock(Block):
    def forward(self, volume: Tensor) -> Tensor:
        if is_watched_inside(self):
            return super().forward(volume)
        if not torch.is_grad_enabled():
            return self._in_slabs(volume)
        if volume.numel() < RECOMPUTED_ELEMENTS:
            return super().forward(volume)
        # The MLP's intermediates are most of a block's memory, and making them again adds a sixth to its traffic.
        volume = volume + self.mixer(volume)
        return volume + checkpoint(per_voxel, self.mlp, volume, use_reentrant=False)

    def _in_slabs(self, volume: Tensor) -> Tensor:
        """A few rows of all bands at a time."""
        if not runs_eagerly_on_cpu(volume) or volume.numel() <= SLAB_ELEMENTS or (reach := self._reach()) is None:
            return super().forward(volume)
        height, output = volume.shape[3], None
        rows = max(SLAB_ELEMENTS * height // volume.numel(), 8 * reach, 1)
        for top in range(0, height, rows):
            slab = volume[:, :, :, max(top - reach, 0) : top + rows + reach]
            slab = super().forward(slab.contiguous(memory_format=torch.channels_last_3d))
            output = torch.empty_like(volume, dtype=slab.dtype) if output is None else output
            output[:, :, :, top : top + rows] = slab.narrow(3, min(top, reach), min(rows, height - top))
        assert output is not None
        return output

    def _reach(self) -> int | None:
        """How many rows either way a voxel sees. None unless every layer is known to be local."""
        layers: list[Any] = list(self.modules())[1:]
        containers = ConvolutionMixer, SpectralSpatialDepthwise, nn.Sequential
        if not all(is_exactly(layer, *containers) or is_local(layer) for layer in layers):
            return None
        spatial: Any = self.mixer.get_submodule("mix.spatial")
        return spatial.padding[0]
