"""Each model's keys under `model.args`. Nothing here imports torch, so a wrong key is reported at once."""

from dataclasses import dataclass
from typing import Literal

from ..errors import InputError
from ..schema import require_between, require_positive


@dataclass(frozen=True)
class SpecatSettings:
    # Blocks at each level of the U-Net, the bottleneck last (Table 3).
    blocks: tuple[int, ...] = (2, 1)
    # Channels at the top level; by default the band count, rounded up to an even number.
    width: int | None = None
    # Table 2: `spectral` is the baseline, `spatial` adds spatial attention, `full` adds mask attention.
    attention: Literal["full", "spatial", "spectral"] = "full"

    def __post_init__(self) -> None:
        require_positive(self, "model.args.", "blocks", "width")
        if self.width is not None and self.width % 2:
            raise InputError("model.args.width must be even: spatial attention has two heads.")


@dataclass(frozen=True)
class MstSettings:
    # S is (2, 2, 2), M is (2, 4, 4), L is (4, 7, 5).
    blocks: tuple[int, ...] = (2, 2, 2)

    def __post_init__(self) -> None:
        require_positive(self, "model.args.", "blocks")


@dataclass(frozen=True)
class MstPlusPlusSettings:
    stages: int = 3

    def __post_init__(self) -> None:
        require_positive(self, "model.args.", "stages")


VolumeInputs = Literal["measurement", "mask", "estimate"]


@dataclass(frozen=True)
class MgirSettings:
    # Channels of the first stage; each later stage doubles them.
    width: int = 16
    depths: tuple[int, int, int, int] = (2, 2, 4, 4)
    embedding: Literal["separable", "dense"] = "separable"
    # Tables IV and V.
    mixer: Literal["ssdw", "window", "global", "dense3", "dense5"] = "ssdw"
    code_width: int = 16
    aggregator_width: int = 64
    # Levels attended, finest first (Tables VI and VII). 1 is SGLFA; 0 is no aggregator.
    heads: Literal[0, 1, 2, 3, 4] = 4
    # Tables VI and IX.
    position: Literal["sinusoidal", "linear", "none"] = "sinusoidal"
    # Table VIII.
    fusion: Literal["sum", "concat"] = "sum"
    # The paper's is `measurement`. `mask` adds the mask; `estimate` also adds the linear solver's cube, and
    # learns a correction to it.
    inputs: VolumeInputs = "measurement"

    def __post_init__(self) -> None:
        require_positive(self, "model.args.", "width", "depths", "code_width", "aggregator_width")
        if self.width % 2 or self.aggregator_width < self.heads:
            raise InputError("model.args.width must be even, and aggregator_width at least `heads`.")


@dataclass(frozen=True)
class ImplicitUNetSettings:
    width: int = 16
    levels: int = 3
    inputs: VolumeInputs = "mask"

    def __post_init__(self) -> None:
        require_positive(self, "model.args.", "width", "levels")


@dataclass(frozen=True)
class GapTvSettings:
    iterations: int = 120
    # Of the total variation, for a scene whose mean is 1. It falls to `final_weight` over the iterations.
    weight: float = 1.0
    final_weight: float = 0.05
    # Weight of the differences between bands, beside those between pixels. 0 denoises each band alone.
    spectral: float = 1.0

    def __post_init__(self) -> None:
        require_positive(self, "model.args.", "iterations", "weight", "final_weight")
        require_between(self, "model.args.", 0, 100, "spectral")


@dataclass(frozen=True)
class TwistSettings(GapTvSettings):
    weight: float = 0.5
    final_weight: float = 0.01


@dataclass(frozen=True)
class LinearSettings:
    iterations: int = 12
    # Spectral basis functions.
    rank: int = 8

    def __post_init__(self) -> None:
        require_positive(self, "model.args.", "iterations", "rank")


@dataclass(frozen=True)
class UnfoldingSettings:
    stages: int = 5
    # Channels of each stage's U-Net at half size, quarter size and so on.
    widths: tuple[int, ...] = (32, 48)
    # Spectral basis functions.
    rank: int = 8
    # Groups into which each stage sorts the pixels, to average each group's colour widely; 0 is none.
    materials: int = 0
    # Conjugate-gradient steps of the linear start.
    start_iterations: int = 10
    # Ablations: no correction from the measurement between stages; no features carried between them; for a
    # filter array, CASSI's correction in place of the colour fit.
    data_steps: bool = True
    memory: bool = True
    colour_fit: bool = True

    def __post_init__(self) -> None:
        require_positive(self, "model.args.", "stages", "widths", "start_iterations")
        require_between(self, "model.args.", 2, 32, "rank")
        require_between(self, "model.args.", 0, 64, "materials")
