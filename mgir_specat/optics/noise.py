"""Sensor noise."""

import torch
from torch import Tensor

from .settings import NoiseConfig


def add_noise(measurement: Tensor, bands: int, noise: NoiseConfig, seed: int) -> Tensor:
    """A plain sum over `bands`, with shot noise, read noise and rounding, in the same units."""
    if not noise:
        return measurement
    generator = torch.Generator(measurement.device).manual_seed(seed)
    to_full_scale = noise.gain * 2 / bands
    signal = measurement.float() * to_full_scale
    if noise.shot_bits:
        electrons = 2**noise.shot_bits
        photons = (signal.clamp_min(0) * (electrons / noise.efficiency)).floor()
        signal = torch.binomial(photons, torch.full_like(photons, noise.efficiency), generator) / electrons
    if noise.read:
        signal = signal + torch.empty_like(signal).normal_(0, noise.read, generator=generator)
    if noise.bits:
        signal = (signal * 2**noise.bits).round().clamp_min(0) / 2**noise.bits
    return signal / to_full_scale
