"""The `camera` section of a config. Nothing here imports torch."""

from dataclasses import dataclass, field

from ..errors import InputError
from ..schema import pair, require_between, require_positive

DEFAULT_STEP = 2
DEFAULT_SIZE = 256
GENERATED_MASKS = ("random", "fabry-perot")

Numbers = str | list[float]


@dataclass(frozen=True)
class NoiseConfig:
    """Sensor noise. Full scale is 1 on the measurement times 2/bands.

    Args:
        shot_bits: Shot noise as if full scale were 2**shot_bits electrons. The field's recipe is 11.
        efficiency: The share of photons that become electrons.
        gain: Exposure, which raises the photon count and is divided out again.
        read: Standard deviation of read noise, as a share of full scale.
        bits: Round to steps of 2**-bits of full scale.
        calibration: Spread of an error in each pixel's gain, which neighbours share, as from a mask that has
            drifted since it was measured.
    """

    shot_bits: float | None = None
    efficiency: float = 0.4
    gain: float = 1.2
    read: float = 0.0
    bits: int | None = None
    calibration: float = 0.0

    def __post_init__(self) -> None:
        require_positive(self, "camera.noise.", "shot_bits", "efficiency", "gain", "bits")
        require_between(self, "camera.noise.", 0, 1, "efficiency", "read", "calibration")

    def __bool__(self) -> bool:
        return bool(self.shot_bits or self.read or self.bits or self.calibration)


@dataclass(frozen=True)
class CameraConfig:
    """The camera.

    Args:
        mask: A file (2-D: CASSI; 3-D: a filter array), or `random` or `fabry-perot` to generate one.
        key: The mask's name within its file.
        wavelengths: The bands in nm, as a list, START:STEP:STOP, a file or `benchmark`.
        step: CASSI's columns of dispersion a band; negative moves longer wavelengths left. Default 2.
        shifts: In place of `step`, each band's calibrated shift in columns, as a list or a file.
        curves: In place of `mask`, a CSV of measured filter curves.
        pattern: A CSV of the mosaic's filter numbers, with `curves`.
        curves_scale: The number in `curves` that stands for full transmission, such as 100.
        size: Height and width of a generated mask or a mosaic.
        seed: Seed of a generated mask.
    """

    mask: str | None = None
    key: str | None = None
    wavelengths: Numbers | None = None
    step: float | None = None
    shifts: Numbers | None = None
    curves: str | None = None
    pattern: str | None = None
    curves_scale: float = 1.0
    size: int | tuple[int, int] | None = None
    seed: int = 0
    noise: NoiseConfig = field(default_factory=NoiseConfig)

    def __post_init__(self) -> None:
        if self.size is not None:
            object.__setattr__(self, "size", pair(self.size))
        require_positive(self, "camera.", "size", "curves_scale")
        require_between(self, "camera.", 0, 2**32, "seed")
        for first, second in (("step", "shifts"), ("mask", "curves")):
            if getattr(self, first) is not None and getattr(self, second) is not None:
                raise InputError(f"Give camera.{first} or camera.{second}, not both.")
        if (self.curves is None) != (self.pattern is None):
            raise InputError("camera.curves and camera.pattern go together: give both.")
