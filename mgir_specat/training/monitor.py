"""What a run shows while it goes: a progress bar, and TensorBoard."""

import math
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ..errors import notes
from ..evaluation.colour import to_srgb
from ..evaluation.evaluate import SceneCallback, SceneOutcome

PICTURED_SCENES = 4


class Monitor:
    """With no `logs` folder, as on all ranks but the first, it shows nothing."""

    def __init__(self, logs: Path | None, step: int, progress: float) -> None:
        self.writer: Any = None
        if logs is not None:
            from torch.utils.tensorboard import SummaryWriter

            # TensorBoard reads its files in the order of the second in their names.
            if any(logs.glob(f"*.tfevents.{int(time.time())}.*")):
                time.sleep(1)
            # Hides what a killed run had logged beyond its last save.
            self.writer = SummaryWriter(str(logs), purge_step=step + 1)
        self.bar = tqdm(
            total=1,
            initial=progress,
            bar_format="{percentage:3.0f}%|{bar}| {desc}, {remaining} left",
            desc=f"step {step}",
            disable=logs is None,
            # A log file gets a line now and then, not a flood.
            mininterval=0.5 if sys.stderr.isatty() else 60,
            maxinterval=60,
            smoothing=0,
            leave=False,
        )

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *_: object) -> None:
        self.bar.close()
        if self.writer:
            self.writer.close()

    def flush(self) -> None:
        self.writer.flush()

    def steps(self, first: int, losses: Sequence[float], rate: float, progress: float) -> None:
        if not self.writer:
            return
        for step, loss in enumerate(losses, first + 1):
            if math.isfinite(loss):
                self.writer.add_scalar("train/loss", loss, step)
            else:
                notes.warning(f"Step {step}: the loss or its gradient is not finite, so its batch is left out.")
        self.writer.add_scalar("train/lr", rate, step)
        self.bar.set_description_str(f"step {step}, loss {np.mean(losses):.4f}", refresh=False)
        self.bar.update(progress - self.bar.n)

    def validation(self, step: int, scores: Mapping[str, float]) -> None:
        for name, value in scores.items():
            self.writer.add_scalar(f"validation/{name}", value, step)
        line = f"step {step}: validation PSNR {scores['psnr']:.2f} dB, SSIM {scores['ssim']:.3f}"
        self.bar.write(line, sys.stderr)

    def picture_writer(self, step: int) -> SceneCallback:
        """Logs the first few scenes, truth beside reconstruction."""
        shown: list[str] = []

        def write(outcome: SceneOutcome) -> None:
            if len(shown) < PICTURED_SCENES:
                shown.append(outcome.name)
                cubes = (outcome.truth, outcome.reconstruction)
                picture = np.hstack([to_srgb(cube.values, cube.wavelengths) for cube in cubes])
                self.writer.add_image(f"validation/{outcome.name}", picture, step, dataformats="HWC")

        return write
