"""The authors' code, run from checkouts that the user names."""

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import ModuleType
from unittest import mock

import torch
from torch import Tensor, nn

from mgir_specat import Camera
from mgir_specat.models.base import spread_input


def _module(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"peer_{path.stem}", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    # They import these, and the code timed here needs only to_2tuple of them.
    for name in ("timm.models.layers", "ssim_torch"):
        sys.modules.setdefault(name, mock.Mock(to_2tuple=lambda side: (side, side)))
    spec.loader.exec_module(module)
    return module


@contextmanager
def running_on(device: torch.device) -> Iterator[None]:
    """Their code calls `.cuda()` wherever it runs."""
    with nullcontext() if device.type == "cuda" else mock.patch.object(Tensor, "cuda", lambda self: self):
        yield


class Peers:
    def __init__(self, specat: Path, mst: Path) -> None:
        self.specat, self.toolbox = specat, mst / "simulation" / "train_code"
        self.utils = _module(self.toolbox / "utils.py")

    def network(self, name: str) -> nn.Module:
        if name == "specat":
            return _module(self.specat / "SPECAT.py").SPECAT(dim=28, stage=1, num_blocks=[2, 1])
        if name == "mst":
            return _module(self.toolbox / "architecture" / "MST.py").MST(dim=28, stage=2, num_blocks=[2, 2, 2])
        return _module(self.toolbox / "architecture" / "MST_Plus_Plus.py").MST_Plus_Plus(28, 28, 28, stage=3)

    @staticmethod
    def inputs(name: str, measurement: Tensor, camera: Camera) -> tuple[Tensor, Tensor]:
        """What their network takes. Making it is left out of their time, and is part of ours."""
        mask = camera.shifted_mask() if name == "mst" else camera.mask_cube
        return spread_input(measurement, camera), mask.expand(len(measurement), -1, -1, -1).contiguous()
