"""Random crops of stored scenes, with the field's augmentation."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from ..errors import InputError
from .store import StoredScene

Augment = Literal["none", "flips", "turns"]
PATCH_RADII, PATCH_RELIGHT = (1.5, 48), 0.6


def check_fit(scenes: Sequence[StoredScene], size: tuple[int, int]) -> None:
    for scene in scenes:
        if scene.size[0] < size[0] or scene.size[1] < size[1]:
            raise InputError(
                f"The scene {scene.name} is {scene.size[0]}x{scene.size[1]}, and training cuts "
                f"{size[0]}x{size[1]} from it (data.crop times the largest of train.scales). Lower data.crop."
            )


def cut_crop(out: np.ndarray, scenes: Sequence[StoredScene], augment: Augment, rng: np.random.Generator) -> str:
    """Fill (H, W, bands) from a random scene, in one copy. Returns the scene's name."""
    scene = scenes[int(rng.integers(len(scenes)))]
    pixels = scene.pixels
    height, width = out.shape[:2]
    transpose, flip_rows, flip_columns = rng.integers(2, size=3)
    if augment == "turns" and transpose and scene.size[1] >= height and scene.size[0] >= width:
        pixels = pixels.transpose(1, 0, 2)
    top, left = rng.integers(pixels.shape[0] - height + 1), rng.integers(pixels.shape[1] - width + 1)
    crop = pixels[top : top + height, left : left + width]
    if augment != "none":
        crop = crop[:: -1 if flip_rows else 1, :: -1 if flip_columns else 1]
    out[...] = crop
    return scene.name


def cut_mosaic(out: np.ndarray, scenes: Sequence[StoredScene], rng: np.random.Generator) -> list[str]:
    """Fill the four quarters of (H, W, bands) from four random scenes. Returns their names."""
    quarters = (part for half in np.array_split(out, 2, 0) for part in np.array_split(half, 2, 1))
    return [cut_crop(quarter, scenes, "none", rng) for quarter in quarters]


def paste_patch(out: np.ndarray, scenes: Sequence[StoredScene], rng: np.random.Generator) -> str:
    """Lay an ellipse of a random scene, recoloured, over (H, W, bands). Returns that scene's name.

    A few scenes hold few of the edges between colours, and thin parts, at which models err most.
    """
    patch = np.empty_like(out)
    name = cut_crop(patch, scenes, "turns", rng)
    height, width, bands = out.shape
    offset = np.arange(width) - rng.uniform(0, width) + 1j * (np.arange(height)[:, None] - rng.uniform(0, height))
    offset *= np.exp(1j * rng.uniform(0, np.pi))
    short, long = np.sort(np.exp(rng.uniform(np.log(PATCH_RADII[0]), np.log(PATCH_RADII[1]), 2)))
    # About a pixel's width of blur at the rim, as a lens leaves.
    cover = np.clip((1 - np.hypot(offset.real / long, offset.imag / short)) * short * 0.7 + 0.5, 0, 1)
    patch *= random_light(bands, PATCH_RELIGHT, rng)
    patch *= rng.uniform(0.1, 0.9) / max(patch.max(), 0.1)
    out += cover[..., None].astype(out.dtype) * (patch - out)
    return name


def random_light(bands: int, strength: float, rng: np.random.Generator) -> np.ndarray:
    """A smooth gain for each band, whose logarithm has a spread of about `strength`."""
    orders = np.arange(1, 5)
    waves = np.cos(np.pi * orders * np.linspace(0, 1, bands)[:, None])
    return np.exp(waves @ (rng.normal(0, strength, len(orders)) / orders)).astype(np.float32)
