"""Images as small square cells of pixels, for sums and fits over neighbourhoods."""

from torch import Tensor

from .basic import repeat_edges


def to_cells(images: Tensor, side: int) -> Tensor:
    """(B, C, H, W) to (B, H / side, W / side, C, side²)."""
    return images.unflatten(3, (-1, side)).unflatten(2, (-1, side)).permute(0, 2, 4, 1, 3, 5).flatten(4)


def from_cells(cells: Tensor, side: int) -> Tensor:
    return cells.unflatten(4, (side, side)).permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)


def blur(images: Tensor) -> Tensor:
    """Filter both axes with (1, 2, 1) / 4."""
    for axis in (2, 3):
        length = images.shape[axis]
        padded = repeat_edges(images, rows=(1, 1)) if axis == 2 else repeat_edges(images, columns=(1, 1))
        images = (padded.narrow(axis, 0, length) + padded.narrow(axis, 2, length)).add_(images, alpha=2)
    return images.div_(16)
