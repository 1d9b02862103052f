"""The U-Net that SPECAT, MST and MST++ share."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .basic import channels_last, pointwise


class Merge(nn.Module):
    """Upsample, concatenate with the skip and mix by a 1x1 convolution, with the two linear steps folded."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.up = nn.ConvTranspose2d(2 * width, width, 2, 2)
        self.fuse = nn.Conv2d(2 * width, width, 1, bias=False)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        from_coarse, from_skip = self.fuse.weight.chunk(2, 1)
        weight = torch.einsum("imhw,om->iohw", self.up.weight, from_coarse.flatten(1))
        assert self.up.bias is not None
        upsampled = functional.conv_transpose2d(coarse, weight, from_coarse.flatten(1) @ self.up.bias, 2)
        return upsampled.add_(pointwise(skip, from_skip))


class AttentionUNet(nn.Module):
    """Maps (B, bands, H, W) to itself plus a correction. H and W must halve once for each lower level.

    `make_block(width, level)` gives a layer that is called as `block(features, mask, **extra)`. With `masked`,
    the mask goes down beside the features through convolutions of its own.
    """

    def __init__(
        self,
        bands: int,
        width: int,
        blocks: Sequence[int],
        make_block: Callable[[int, int], nn.Module],
        masked: bool,
        stem_slope: float = 0.1,
    ) -> None:
        super().__init__()
        widths = [width << level for level in range(len(blocks))]
        upper = range(len(blocks) - 1)

        def stack(level: int) -> nn.ModuleList:
            return nn.ModuleList(make_block(widths[level], level) for _ in range(blocks[level]))

        def halvings() -> nn.ModuleList:
            return nn.ModuleList(nn.Conv2d(widths[i], widths[i + 1], 4, 2, 1, bias=False) for i in upper)

        self.stem = nn.Conv2d(bands, width, 3, padding=1, bias=False)
        self.stem_slope = stem_slope
        self.encoder = nn.ModuleList(map(stack, upper))
        self.down = halvings()
        self.mask_down = halvings() if masked else None
        self.bottleneck = stack(len(blocks) - 1)
        self.merge = nn.ModuleList(Merge(widths[level]) for level in reversed(upper))
        self.decoder = nn.ModuleList(map(stack, reversed(upper)))
        self.head = nn.Conv2d(width, bands, 3, padding=1, bias=False)

    def forward(self, cube: Tensor, mask: Tensor | None = None, **extra: Any) -> Tensor:
        cube = channels_last(cube)
        features = functional.leaky_relu(self.stem(cube), self.stem_slope, inplace=True)
        # Under autocast a float32 mask would pull every product back to float32.
        mask = None if mask is None else mask.to(features.dtype)
        skips = []
        for level, stack in enumerate(self.encoder):
            features = _run(stack, features, mask, extra)
            skips.append((features, mask))
            features = self.down[level](features)
            mask = None if self.mask_down is None else self.mask_down[level](mask)
        features = _run(self.bottleneck, features, mask, extra)
        for merge, stack in zip(self.merge, self.decoder, strict=True):
            skip, mask = skips.pop()
            features = _run(stack, merge(features, skip), mask, extra)
        return cube + self.head(features)


def _run(stack: nn.Module, features: Tensor, mask: Tensor | None, extra: dict[str, Any]) -> Tensor:
    for block in stack.children():
        features = block(features, mask, **extra)
    return features
