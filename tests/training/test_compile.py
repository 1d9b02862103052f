"""`train.compile`, through Inductor. Compiling takes minutes for each model, so most are marked slow."""

import pytest
import torch
from helpers import BANDS, SMALL_MGIR, TRAINABLE, relative_error, scenes_for, small_camera

from mgir_specat.models.grid import Grid
from mgir_specat.models.registry import ModelConfig, build_model
from mgir_specat.training.batches import Batch
from mgir_specat.training.config import TrainConfig
from mgir_specat.training.ranks import Ranks
from mgir_specat.training.stepper import Stepper

MODELS = TRAINABLE | {
    # Compiling takes longer with every operation.
    "unfolding": {"name": "unfolding", "args": {"stages": 2, "widths": [4], "rank": 2, "start_iterations": 1}},
    "mgir_extended": {"name": "mgir", "args": SMALL_MGIR | {"inputs": "relative", "subpixels": 2, "kernel_width": 4}},
}
INDUCTOR = {
    # So that dropout and CST's hashing draw what they drew without the compiler.
    "fallback_random": True,
    # Vectorising for the CPU would double the time, and a GPU's code does not go through it.
    "cpp.simdlen": 1,
}
QUICK = [("unfolding", "cassi")]
OTHERS = [("unfolding", "filter"), *((name, "cassi") for name in MODELS if name != "unfolding")]
CASES = [*QUICK, *(pytest.param(*case, marks=pytest.mark.slow) for case in OTHERS)]


class KeepsGradients(torch.optim.SGD):
    def step(self):
        self.gradients = [p.grad.clone() for p in self.param_groups[0]["params"] if p.grad is not None]


def gradients(name, batch, compile):
    torch.manual_seed(0)
    model = build_model(ModelConfig(**MODELS[name]), BANDS)
    with torch.no_grad():
        # Layers that start at zero would hide the gradients of all before them.
        for parameter in model.parameters():
            parameter += 0.02 * torch.randn_like(parameter) * parameter.requires_grad
    config = TrainConfig(precision="float32", compile=compile)
    stepper = Stepper(model, config, Ranks(), batch.target.device, optimiser=KeepsGradients)
    return stepper.step([batch], 0, 0), stepper.optimisers[0].gradients


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_a_compiled_step_has_the_same_gradients(name, kind):
    torch.compiler.reset()
    torch._dynamo.utils.counters.clear()
    camera = small_camera(kind, (16, 16))
    target = scenes_for(camera, 2)
    batch = Batch(camera(target), camera, target, Grid.over(camera))
    loss, expected = gradients(name, batch, compile=False)
    with torch._inductor.config.patch(INDUCTOR):
        compiled_loss, found = gradients(name, batch, compile=True)
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] > 0
    # The extended MGIR's conjugate-gradient steps magnify rounding: one bit of its input moves the loss by 3e-5.
    assert relative_error(compiled_loss, loss) < (1e-3 if name == "mgir_extended" else 1e-4)
    # Each on its own, so that a small layer's wrong gradient is not lost in the whole.
    floor = 1e-4 * max(gradient.norm() for gradient in expected)
    assert all((a - b).norm() < 1e-2 * b.norm() + floor for a, b in zip(found, expected, strict=True))
