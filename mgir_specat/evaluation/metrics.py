"""PSNR, SSIM, SAM and RMSE under the field's three protocols.

Everything is float64, which neither autocast nor TF32 touches, and goes band by band, so that memory does
not grow with the band count.
"""

import math
from typing import get_args

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..errors import InputError
from .results import Protocol

PSNR_CAP = 100.0
WINDOW = 11
SIGMA = 1.5
# Rows that one product with the banded Gaussian matrix yields.
BLOCK_ROWS = 16
# SSIM takes a large image in strips of about this many pixels, which stay in the cache.
STRIP_PIXELS = 2**17


def _gaussian_rows(device: torch.device) -> Tensor:
    """(BLOCK_ROWS, BLOCK_ROWS + WINDOW - 1): row k holds the window from column k on."""
    offsets = torch.arange(WINDOW, dtype=torch.float64) - WINDOW // 2
    window = torch.softmax(-(offsets**2) / (2 * SIGMA**2), 0)
    rows = [functional.pad(window, (row, BLOCK_ROWS - 1 - row)) for row in range(BLOCK_ROWS)]
    return torch.stack(rows).to(device)


def _blur_columns(image: Tensor, gaussian: Tensor) -> Tensor:
    """The valid part of a vertical blur. Small matrix products are several times faster than a convolution."""
    blurred = image.new_empty(len(image) - WINDOW + 1, image.shape[1])
    blocks, rest = divmod(len(blurred), BLOCK_ROWS)
    done = blocks * BLOCK_ROWS
    if blocks:
        windows = image.unfold(0, gaussian.shape[1], BLOCK_ROWS).mT
        torch.bmm(gaussian.expand(blocks, -1, -1), windows, out=blurred[:done].view(blocks, BLOCK_ROWS, -1))
    if rest:
        torch.mm(gaussian[:rest, : rest + WINDOW - 1], image[done:], out=blurred[done:])
    return blurred


def _ssim_map(pred: Tensor, truth: Tensor, peak: float, gaussian: Tensor) -> Tensor:
    """SSIM at each valid window, transposed. The two variances occur only as a sum, so four blurs do."""
    moments = (pred, truth, pred * truth, (pred * pred).addcmul_(truth, truth))
    mean_pred, mean_truth, product, power = (
        _blur_columns(_blur_columns(moment, gaussian).T, gaussian) for moment in moments
    )
    c1, c2 = (0.01 * peak) ** 2, (0.03 * peak) ** 2
    luminance = (mean_pred * mean_truth).add_(c1 / 2)
    luminance_norm = mean_pred.square_().addcmul_(mean_truth, mean_truth).add_(c1)
    structure = product.sub_(luminance).add_((c1 + c2) / 2)
    structure_norm = power.sub_(luminance_norm).add_(c1 + c2)
    return luminance.mul_(structure).div_(luminance_norm.mul_(structure_norm)).mul_(4)


def _ssim(pred: Tensor, truth: Tensor, peak: float, gaussian: Tensor) -> Tensor:
    height, width = (side - WINDOW + 1 for side in pred.shape)
    rows = max(STRIP_PIXELS // width, 4 * BLOCK_ROWS)
    strips = [slice(top, top + rows + WINDOW - 1) for top in range(0, height, rows)]
    sums = [_ssim_map(pred[strip], truth[strip], peak, gaussian).sum() for strip in strips]
    return torch.stack(sums).sum() / (height * width)


def _mean_square_error(pred: Tensor, truth: Tensor) -> Tensor:
    error = (pred - truth).view(-1)
    return error.dot(error) / len(error)


def _mean_angle(dot: Tensor, pred_power: Tensor, truth_power: Tensor, protocol: Protocol) -> float:
    """SAM in degrees, from each pixel's sums over bands."""
    if protocol == "matlab":
        tiny = torch.finfo(torch.float64).eps
        cosine = (dot + tiny) / (pred_power.sqrt_() + tiny) / (truth_power.sqrt_() + tiny)
    else:
        # A zero prediction gives 0/0, which counts as a right angle.
        cosine = (dot / (pred_power * truth_power).sqrt_()).nan_to_num_(0)[truth_power > 0]
    return math.degrees(cosine.clamp_(-1, 1).acos_().mean()) if cosine.numel() else 0.0


def _band(cube: Tensor | np.ndarray, index: int, device: torch.device) -> Tensor:
    """One band as a contiguous float64 copy."""
    band = cube[index]
    if isinstance(band, np.ndarray):
        return torch.from_numpy(band.astype(np.float64, order="C")).to(device)
    return band.detach().to(device).to(torch.float64, memory_format=torch.contiguous_format, copy=True)


def _check(pred: Tensor | np.ndarray, truth: Tensor | np.ndarray, protocol: Protocol) -> None:
    if protocol not in get_args(Protocol):
        raise InputError(f"There is no protocol {protocol!r}. Choose from: {', '.join(get_args(Protocol))}.")
    if pred.ndim != 3 or pred.shape != truth.shape or not len(pred):
        raise InputError(
            f"The prediction is {tuple(pred.shape)} and the truth is {tuple(truth.shape)}. "
            "Give two cubes of the same (bands, H, W)."
        )
    if min(pred.shape[1:]) < WINDOW:
        raise InputError(
            f"SSIM needs images of at least {WINDOW}x{WINDOW}, not {pred.shape[1]}x{pred.shape[2]}. "
            "Give larger cubes, as (bands, H, W)."
        )


@torch.no_grad()
def score(
    pred: Tensor | np.ndarray, truth: Tensor | np.ndarray, protocol: Protocol = "matlab"
) -> dict[str, float]:
    """`psnr` (dB), `ssim`, `sam` (degrees) and `rmse` of two (bands, H, W) cubes on the scale 0-1."""
    _check(pred, truth, protocol)
    device = pred.device if isinstance(pred, Tensor) and pred.is_cuda else torch.device("cpu")
    gaussian = _gaussian_rows(device)
    peak = 255.0 if protocol == "matlab" else 1.0
    dot, pred_power, truth_power = gaussian.new_zeros(3, *pred.shape[1:])
    by_band = []
    for index in range(len(pred)):
        x, y = _band(pred, index, device), _band(truth, index, device)
        # Taken before clipping, which would hide an infinity.
        totals = (x.sum(), y.sum())
        if protocol == "matlab":
            for image in (x, y):
                image.clamp_(0, 1).mul_(peak).add_(0.5).floor_()
        dot.addcmul_(x, y)
        pred_power.addcmul_(x, x)
        truth_power.addcmul_(y, y)
        error = psnr_error = _mean_square_error(x, y) / peak**2
        if protocol == "toolbox":
            psnr_error = _mean_square_error((x * 256).round_(), (y * 256).round_()) / 255**2
            x, y = (functional.pad(image, [WINDOW // 2] * 4) for image in (x, y))
        by_band.append(torch.stack([*totals, error, psnr_error, _ssim(x, y, peak, gaussian)]))
    pred_totals, truth_totals, errors, psnr_errors, ssims = torch.stack(by_band).cpu().T
    for name, band_totals in (("prediction", pred_totals), ("truth", truth_totals)):
        if not band_totals.isfinite().all():
            raise InputError(
                f"The {name} holds NaN or infinite values, so it has no score. Check what produced it."
            )
    return {
        "psnr": float((-10 * psnr_errors.log10()).clamp(max=PSNR_CAP).mean()),
        "ssim": float(ssims.mean()),
        "sam": _mean_angle(dot, pred_power, truth_power, protocol),
        "rmse": float(errors.mean().sqrt()),
    }
