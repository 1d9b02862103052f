"""Sensor noise."""

import torch
from torch import Tensor
from torch.nn import functional

from .settings import NoiseConfig


def add_noise(measurement: Tensor, bands: int, noise: NoiseConfig, seed: int) -> Tensor:
    """A plain sum over `bands`, with gain errors, shot noise, read noise and rounding, in the same units."""
    if not noise:
        return measurement
    generator = torch.Generator(measurement.device).manual_seed(seed)
    to_full_scale = noise.gain * 2 / bands
    signal = measurement.float() * to_full_scale
    if noise.calibration:
        height, width = signal.shape[-2:]
        white = signal.new_empty(signal.numel() // (height * width), height + 2, width + 2).normal_(generator=generator)
        # Two 2x2 means leave 3/8 of white noise's spread.
        shared = functional.avg_pool2d(functional.avg_pool2d(white, 2, 1), 2, 1).view_as(signal)
        signal = signal * (1 + noise.calibration * 8 / 3 * shared)
    if noise.shot_bits:
        electrons = 2**noise.shot_bits
        photons = (signal.clamp_min(0) * (electrons / noise.efficiency)).floor()
        signal = torch.binomial(photons, torch.full_like(photons, noise.efficiency), generator) / electrons
    if noise.read:
        signal = signal + torch.empty_like(signal).normal_(0, noise.read, generator=generator)
    if noise.bits:
        signal = (signal * 2**noise.bits).round().clamp_min(0) / 2**noise.bits
    return signal / to_full_scale
