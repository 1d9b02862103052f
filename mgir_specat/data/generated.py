"""Scenes that need no download: measured reflectances on textured, shaded, overlapping shapes."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import ndimage

from ..io.bands import interpolation_matrix
from ..io.colour_science import import_colour
from ..io.cube import Cube

# Raise this when a seed's scene changes, so that stored copies are made again.
VERSION = 1
MATERIALS = 16
SHAPES_PER_MEGAPIXEL = (300, 2500)


@cache
def _measured() -> tuple[np.ndarray, np.ndarray]:
    """The 99 colour evaluation samples of CIE 224:2017: wavelengths at 1 nm, and (wavelengths, 99)."""
    colour = import_colour()
    samples = colour.quality.cfi2017.load_TCS_CIE2017(colour.SpectralShape(380, 780, 1))
    return samples.wavelengths, samples.values


def reflectances(wavelengths: Sequence[float]) -> np.ndarray:
    """(bands, 99). They were measured at 380-780 nm, and beyond that are mirrored."""
    measured_at, values = _measured()
    low, extent = measured_at[0], np.ptp(measured_at)
    mirrored = low + extent - np.abs((np.asarray(wavelengths) - low) % (2 * extent) - extent)
    return interpolation_matrix(measured_at.tolist(), mirrored.tolist()) @ values


def generate_scene(wavelengths: Sequence[float], size: tuple[int, int], seed: int | Sequence[int]) -> Cube:
    """A (bands, H, W) scene in 0-1. A seed and a size give the same scene at any wavelengths."""
    rng = np.random.default_rng(seed)
    spectra = reflectances(wavelengths)
    palette = spectra[:, rng.choice(spectra.shape[1], MATERIALS, replace=False)]
    # The first material is white, for highlights and greys.
    palette[:, 0] = 0.9
    shares = np.zeros((*size, MATERIALS), np.float32)
    shares[..., rng.integers(MATERIALS)] = rng.uniform(0.02, 0.7) ** 2 * _texture(size, rng)
    count = max(round(np.exp(rng.uniform(*np.log(SHAPES_PER_MEGAPIXEL))) * size[0] * size[1] / 1e6), 4)
    # Sizes follow a power law, as in natural images; the small ones lie on top.
    for radius in np.sort(np.minimum(5 / rng.random(count) ** 0.8, min(64, min(size) / 2)))[::-1]:
        _paint(shares, radius, rng)
    shares *= (rng.uniform(0.6, 1) * (0.5 + 0.5 * _field(size, max(size) / 2, rng)))[..., None]
    values = palette.astype(np.float32) @ shares.reshape(-1, MATERIALS).T
    return Cube(values.clip(0, 1, out=values).reshape(-1, *size), tuple(map(float, wavelengths)))


def _field(size: Sequence[int], grain: float | np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Smooth noise in 0-1, with features about `grain` pixels across."""
    cells = rng.random(np.ceil(np.divide(size, grain)).astype(int) + 1, np.float32)
    return ndimage.zoom(cells, np.divide(size, cells.shape), order=1, mode="nearest")


def _texture(size: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    depth = 0.7 * rng.random() ** 2
    return 1 - depth * _field(size, np.exp(rng.uniform(0, 2.5, 2)), rng)


def _paint(shares: np.ndarray, radius: float, rng: np.random.Generator) -> None:
    """Lay one lit shape, and its shadow, over the (H, W, materials) shares."""
    centre = rng.random(2) * shares.shape[:2]
    reach = 1.7 * radius + 2
    box = tuple(slice(max(int(middle - reach), 0), int(middle + reach) + 1) for middle in centre)
    patch = shares[box]
    size = patch.shape[:2]
    down, across = (
        np.arange(length, dtype=np.float32) + part.start - middle
        for length, part, middle in zip(size, box, centre, strict=True)
    )
    angle, slimness, squareness = rng.uniform(0, np.pi), rng.uniform(0.15, 1), rng.choice([1.2, 2, 2, 8])
    along = (down[:, None] * np.sin(angle) + across * np.cos(angle)) / radius
    aside = (down[:, None] * np.cos(angle) - across * np.sin(angle)) / (radius * slimness)
    distance = (np.abs(along) ** squareness + np.abs(aside) ** squareness) ** (1 / squareness)
    distance = distance + rng.choice([0, 0.3]) * (_field(size, radius / 2, rng) - 0.5)
    cover = np.clip((1 - distance) * radius * slimness / rng.uniform(1, 2) + 0.5, 0, 1)
    shadow = 1 - 0.5 * np.clip((1.25 - distance) * 3, 0, 1)

    roundness = rng.random()
    light = (1 - roundness + roundness * np.sqrt(np.clip(1 - 0.9 * distance**2, 0, 1))) * _texture(size, rng)
    light = light * cover * rng.uniform(0.5, 1.1) * (1 + 0.2 * np.clip(along, -1, 1))
    stripes = np.sin(along * radius / rng.uniform(1, 6)) if rng.random() < 0.2 else None
    mottle = 2 * _field(size, radius / 2, rng) - 1 if stripes is None else stripes
    blend = np.clip(mottle * rng.choice([0, 0, 1, 6]), 0, 1)
    highlight = rng.choice([0, 0, 0.5]) * cover * np.exp(-30 * ((along - 0.3) ** 2 + (aside + 0.3) ** 2))

    patch *= (shadow * (1 - cover))[..., None]
    patch[..., rng.integers(MATERIALS)] += light * (1 - blend)
    patch[..., rng.integers(MATERIALS)] += light * blend
    patch[..., 0] += highlight
