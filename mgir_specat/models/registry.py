"""Models by name. Nothing here imports torch until a model is built."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ..errors import InputError
from ..schema import suggestion, typed
from . import settings

if TYPE_CHECKING:
    from .base import Reconstructor


class Entry(NamedTuple):
    label: str
    location: str
    settings: type


MODELS = {
    "specat": Entry("SPECAT", "specat.Specat", settings.SpecatSettings),
    "mgir": Entry("MGIR", "mgir.network.Mgir", settings.MgirSettings),
    "unfolding": Entry("Unfolding", "unfolding.Unfolding", settings.UnfoldingSettings),
    "mst": Entry("MST", "mst.Mst", settings.MstSettings),
    "mst_plus_plus": Entry("MST++", "mst.MstPlusPlus", settings.MstPlusPlusSettings),
    "unet3d": Entry("3D U-Net", "unet3d.ImplicitUNet", settings.ImplicitUNetSettings),
    "gap-tv": Entry("GAP-TV", "classical.GapTv", settings.GapTvSettings),
    "twist": Entry("TwIST", "classical.Twist", settings.TwistSettings),
    "linear": Entry("Linear", "classical.Linear", settings.LinearSettings),
}
SOLVERS = ("gap-tv", "twist", "linear")
MST_SIZES = {(2, 2, 2): "MST-S", (2, 4, 4): "MST-M", (4, 7, 5): "MST-L"}

Inputs = Literal["camera", "cube", "cube+mask", "cube+shifted-mask"]


@dataclass(frozen=True)
class ModelConfig:
    """The model.

    Args:
        name: specat, mgir, unfolding, mst, mst_plus_plus, unet3d, or your own class as `module.Class`.
        args: The model's own keys, as in `--model.args.blocks [2,2]`.
        label: Its name in tables.
        liif: Add a LIIF head, which makes a fixed-grid model continuous in space.
        inputs: What your own class's `forward` takes. `camera` is (measurement, camera); the others are the
            MST toolbox's conventions.
        init: Weights to start from, or `pretrained`. They supply the `args` that are not given.
    """

    name: str = "specat"
    args: dict[str, Any] = field(default_factory=dict)
    label: str | None = None
    liif: bool = False
    inputs: Inputs = "camera"
    init: str | None = None

    def __post_init__(self) -> None:
        if self.name in MODELS:
            self.settings()
        elif not self.is_own:
            raise InputError(
                f"There is no model {self.name!r}. {suggestion(self.name, MODELS)} "
                "Your own class is named as module.Class."
            )

    @property
    def is_own(self) -> bool:
        return "." in self.name or ":" in self.name

    def settings(self) -> Any:
        return typed(MODELS[self.name].settings, self.args, "model.args.")

    def resolved(self) -> "ModelConfig":
        """With every default written out, so that a later change of defaults cannot alter a stored model."""
        return self if self.is_own else replace(self, args=asdict(self.settings()))

    def completed_from(self, other: Mapping[str, Any]) -> "ModelConfig":
        """With the args that it leaves out taken from another `model` section, if that is the same model's."""
        return replace(self, args=other["args"] | self.args) if other["name"] == self.name else self

    @property
    def title(self) -> str:
        if self.label:
            return self.label
        title = self.name.replace(":", ".").rpartition(".")[2] if self.is_own else MODELS[self.name].label
        if self.name == "mst":
            title = MST_SIZES.get(self.settings().blocks, title)
        return f"{title} + LIIF" if self.liif else title


def build_model(config: ModelConfig, wavelengths: Sequence[float]) -> "Reconstructor":
    """The model with fresh weights."""
    from .liif import WithLiifHead
    from .own import OwnNetwork

    model: Reconstructor
    if config.is_own:
        model = OwnNetwork(wavelengths, config)
    else:
        module, _, name = MODELS[config.name].location.rpartition(".")
        model = getattr(import_module(f"{__package__}.{module}"), name)(wavelengths, config.settings())
    return WithLiifHead(model) if config.liif else model
