"""Cameras drawn at random, to train a model that works with any of them."""

from collections.abc import Sequence

import numpy as np

from ..io.bands import BENCHMARK_WAVELENGTHS
from . import masks
from .camera import Camera
from .settings import NoiseConfig


def random_bands(available: Sequence[float], rng: np.random.Generator) -> Sequence[float]:
    """The benchmark's bands, all those available, or an even list over most of their range."""
    low, high = available[0], available[-1]
    choice = rng.random()
    if choice < 0.4 and low <= BENCHMARK_WAVELENGTHS[0] and BENCHMARK_WAVELENGTHS[-1] <= high:
        return BENCHMARK_WAVELENGTHS
    if choice < 0.7:
        return available
    inset = rng.uniform(0, 0.25, 2) * (high - low)
    count = max(round(len(available) * rng.uniform(0.5, 1.2)), 2)
    return np.linspace(low + inset[0], high - inset[1], count).round(1).tolist()


def random_camera(kind: str, size: masks.Size, available: Sequence[float], rng: np.random.Generator) -> Camera:
    wavelengths = random_bands(available, rng)
    if kind == "filter":
        return Camera.filter_array(_random_filters(size, wavelengths, rng), wavelengths)
    open_share = rng.uniform(0.4, 0.6)
    if rng.random() < 0.4:
        aperture = masks.random_aperture(size, rng, open_share)
    else:
        aperture = masks.imaged_aperture(size, rng, rng.uniform(1, 2.5), open_share)
    step = rng.choice([1, 2, rng.uniform(1, 2.5)], p=[0.3, 0.55, 0.15]) * rng.choice([1, -1], p=[0.8, 0.2])
    return Camera.cassi(aperture, wavelengths, step)


def _random_filters(size: masks.Size, wavelengths: Sequence[float], rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.7:
        least = rng.uniform(0.08, 0.35)
        return masks.fabry_perot_array(size, wavelengths, rng, int(rng.choice([16, 64])), (least, 2 * least))
    # A repeating mosaic of band-pass filters, as on commercial sensors.
    side = rng.integers(3, 6)
    extent = wavelengths[-1] - wavelengths[0]
    centres = np.linspace(wavelengths[0], wavelengths[-1], side**2)[:, None]
    curves = np.exp(-0.5 * ((np.asarray(wavelengths) - centres) / (rng.uniform(0.05, 0.25) * extent)) ** 2)
    curves = (curves + rng.uniform(0, 0.2)) * rng.uniform(0.5, 0.8, (side**2, 1))
    return masks.tile_mosaic(curves, rng.permutation(side**2).reshape(side, side), size)


def random_noise(kind: str, rng: np.random.Generator) -> NoiseConfig:
    """None half the time; otherwise from the field's recipe to barely any."""
    if rng.random() < 0.5:
        return NoiseConfig()
    # Filters lie on the sensor and stay put. An aperture is imaged onto it, and drifts.
    calibration = rng.random() * (0.12 if kind == "cassi" else 0.005) * rng.integers(2)
    return NoiseConfig(shot_bits=rng.uniform(9, 15), read=10 ** rng.uniform(-4, -2.7), calibration=calibration)
