"""A training run's YAML config. Nothing here imports torch, so a mistake is reported at once."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from ..errors import InputError
from ..io.yaml_file import read_yaml
from ..models.registry import SOLVERS, ModelConfig
from ..optics.settings import DEFAULT_SIZE, CameraConfig, Numbers
from ..schema import check_version, merged, pair, require_between, require_positive, suggestion, typed

FORMAT_VERSION = 1
_PACKAGE = Path(__file__).parents[1]
# A wheel holds the configs inside the package; a checkout, beside it.
CONFIG_FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
# Setting any key of one group clears the other's, so that `--train.steps` replaces a budget in minutes.
ALTERNATIVES = (
    ("train", ["steps"], ["minutes"]),
    ("camera", ["step"], ["shifts"]),
    ("camera", ["mask"], ["curves", "pattern"]),
)


@dataclass(frozen=True)
class DataConfig:
    """The scenes. Each set is a folder, a file, or `generated[:COUNT[:SIZE]]`.

    Args:
        train: Training scenes; a list joins several sets.
        val: Validation scenes, which choose the best weights.
        test: Test scenes, scored once at the end.
        key: The cube's name within each file.
        scale: The number in the files that stands for 1.
        wavelengths: The files' bands, where they do not say.
        bands: The bands to train over, for a model that serves several band lists. Default: the camera's.
        average_bands: Average a scene's much finer bands; if false, sample them.
        crop: Height and width of what the camera sees of a training sample.
        augment: `flips`, or `turns` for flips and quarter turns.
        mosaic: Share of samples that are 2x2 mosaics of four scenes.
        patches: Recoloured pieces of other scenes laid over each sample, which helps where scenes are few.
        relight: Spread of a random, smooth change in each sample's light spectrum.
        cache: Folder of converted scenes. Default: $MGIR_SPECAT_CACHE, or ~/.cache/mgir-specat.
    """

    train: str | list[str] = "generated"
    val: str | None = None
    test: str | None = None
    key: str | None = None
    scale: float | None = None
    wavelengths: Numbers | None = None
    bands: Numbers | None = None
    average_bands: bool = True
    crop: int | tuple[int, int] = DEFAULT_SIZE
    augment: Literal["none", "flips", "turns"] = "turns"
    mosaic: float = 0.0
    patches: int = 0
    relight: float = 0.0
    cache: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "crop", pair(self.crop))
        require_positive(self, "data.", "scale", "crop")
        require_between(self, "data.", 0, 1, "mosaic", "relight")
        require_between(self, "data.", 0, 100, "patches")
        if not self.train:
            raise InputError("data.train is empty. Give a folder of scenes, or `generated`.")


@dataclass(frozen=True)
class TrainConfig:
    """The optimisation.

    Args:
        steps: The budget in steps.
        minutes: The budget in minutes, not counting validation and saves. With both, the run ends at the first.
        batch_size: Samples a step, over all processes.
        accumulate: Split each process's samples into this many passes, to save memory.
        loss: `rmse` over the batch, `sample_rmse` averaged over samples, `l1`, or `dual` (SPECAT's Eq. 10).
        measurement_weight: Weight of the measurement's term in the dual loss.
        optimizer: `adam`, or `muon` for matrices with Adam for the rest.
        lr: Peak learning rate. Muon's steps are scaled to the size of Adam's.
        min_lr: Where the schedule ends.
        schedule: `halving` halves the rate at each sixth of the budget.
        warmup: Steps over which the rate rises.
        weight_decay: Decoupled weight decay, for matrices.
        clip: Largest gradient norm.
        average: Decay of the weights' moving average, which is what gets scored and saved; 0 is none.
        scales: Spatial compressions; each step draws one.
        queries: Bands, rows and columns at which the loss is taken. Default: every voxel.
        between_bands: Also train between the bands, against linearly interpolated truth.
        varied_cameras: Share of steps with a random mask, band list, dispersion and noise level.
        seed: Seed of the initial weights, the crops and the noise.
        protocol: How validation and test scores are computed.
        validations: Times to validate, spread over the budget.
        save_every: Steps between saves.
        device: `auto` is CUDA where present, else the CPU.
        precision: `auto` is bfloat16 where the hardware has it. Scores are always taken in float32.
        compile: Use torch.compile.
        cuda_graphs: Compile, and replay the network as a CUDA graph.
    """

    steps: int | None = None
    minutes: float | None = None
    batch_size: int = 2
    accumulate: int = 1
    loss: Literal["rmse", "sample_rmse", "l1", "dual"] = "rmse"
    measurement_weight: float = 1.0
    optimizer: Literal["adam", "muon"] = "adam"
    lr: float = 4e-4
    min_lr: float = 1e-6
    schedule: Literal["cosine", "linear", "halving", "constant"] = "cosine"
    warmup: int = 0
    weight_decay: float = 0.0
    clip: float | None = None
    average: float = 0.0
    scales: tuple[float, ...] = (1.0,)
    queries: tuple[int, int, int] | None = None
    between_bands: bool = False
    varied_cameras: float = 0.0
    seed: int = 0
    protocol: Literal["matlab", "toolbox", "float"] = "matlab"
    validations: int = 10
    save_every: int = 1000
    device: str = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    compile: bool = False
    cuda_graphs: bool = False

    def __post_init__(self) -> None:
        counts = ("steps", "batch_size", "accumulate", "queries", "validations", "save_every")
        require_positive(self, "train.", *counts, "minutes", "lr", "clip", "scales")
        require_between(self, "train.", 0, 1, "min_lr", "weight_decay", "varied_cameras")
        require_between(self, "train.", 0, 0.99999, "average")
        require_between(self, "train.", 0, 2**32, "warmup", "seed", "measurement_weight")
        if self.cuda_graphs and self.accumulate > 1:
            raise InputError("train.cuda_graphs cannot go with train.accumulate: each replay overwrites the last.")
        if (self.compile or self.cuda_graphs) and (self.between_bands or self.varied_cameras):
            raise InputError(
                "train.between_bands and train.varied_cameras change the bands at every step, so they cannot "
                "go with train.compile or train.cuda_graphs."
            )
        if self.loss == "dual" and (self.queries or self.between_bands or set(self.scales) != {1}):
            raise InputError(
                "train.loss dual measures the whole output again, so it cannot go with train.queries, "
                "train.between_bands or train.scales."
            )


@dataclass(frozen=True)
class Config:
    model: ModelConfig = field(default_factory=ModelConfig)
    camera: CameraConfig = field(default_factory=CameraConfig)
    data: DataConfig = field(default_factory=DataConfig)
    train: TrainConfig = field(default_factory=TrainConfig)

    def __post_init__(self) -> None:
        if self.train.steps is None and self.train.minutes is None:
            raise InputError("The run has no budget. Set train.steps or train.minutes.")
        if self.data.val is None and self.data.test is None:
            raise InputError("The run has no scenes to score. Set data.val, data.test or both.")
        if self.model.name in SOLVERS:
            raise InputError(f"{self.model.name} needs no training: run `eval --model {self.model.name}`.")

    def record(self) -> dict[str, Any]:
        """Every key with its value, as `config.yaml` holds them."""
        return {"format_version": FORMAT_VERSION, **asdict(self), "model": asdict(self.model.resolved())}


def find_config(name: str | Path, beside: Path = Path()) -> Path:
    """A path, or the name of a config that comes with the package."""
    shipped = CONFIG_FOLDER / f"{str(name).removeprefix('configs/').removesuffix('.yaml')}.yaml"
    for path in (beside / name, beside / f"{name}.yaml", shipped):
        if path.is_file():
            return path
    names = sorted(path.stem for path in CONFIG_FOLDER.glob("*.yaml"))
    raise InputError(f"There is no config {name}. {suggestion(Path(name).stem, names)}")


def load_config(name: str | Path, overrides: Mapping[str, Any] | None = None) -> Config:
    return typed(Config, _overlay(_read(find_config(name), ()), overrides or {}))


def _read(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in children:
        raise InputError(f"{path} extends itself. Rename it, or change its `extends`.")
    values = read_yaml(path)
    check_version(values.pop("format_version", FORMAT_VERSION), FORMAT_VERSION, path)
    parent = values.pop("extends", None)
    if parent is None:
        return values
    return _overlay(_read(find_config(str(parent), path.parent), (*children, path.resolve())), values)


def _overlay(base: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    # A section with nothing under it, as when its keys are commented out, changes nothing.
    changes = {name: section for name, section in changes.items() if section is not None}
    old, new = ({k: v for k, v in side.items() if isinstance(v, dict)} for side in (base, changes))
    for name, first, second in ALTERNATIVES:
        for given, cleared in ((first, second), (second, first)):
            if any(new.get(name, {}).get(key) is not None for key in given):
                for key in cleared:
                    old.get(name, {}).pop(key, None)
    if "name" in new.get("model", {}) and new["model"]["name"] != old.get("model", {}).get("name"):
        base.pop("model", None)
    return merged(base, changes)
