"""What holds for every model. A family in `MODELS` is tested here without being named."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from helpers import TRAINABLE, relative_error, scenes_for, slow_but_for, small_camera, small_model
from torch.nn.utils import prune
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import mgir_specat as ms
from mgir_specat.evaluation.cost import count_macs, count_parameters, peak_bytes
from mgir_specat.inference.acceleration import strips
from mgir_specat.inference.export import Deployed
from mgir_specat.io.bands import BENCHMARK_WAVELENGTHS
from mgir_specat.models.registry import SOLVERS, ModelConfig, build_model

KINDS = ["cassi", "filter"]


def any_model(name):
    return small_model(name) if name in TRAINABLE else ms.load_model(name)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", [*TRAINABLE, *SOLVERS, "pretrained"])
@torch.no_grad()
def test_each_sample_uses_its_own_mask_at_an_odd_size(name, kind):
    model, cameras = any_model(name), [small_camera(kind, seed=seed) for seed in (0, 1)]
    both = cameras[0].replace(mask=torch.cat([camera.mask for camera in cameras]))
    # On so small a frame, conjugate gradients magnify float32's rounding.
    measurement = both(scenes_for(both, 2).to(torch.float64 if name == "linear" else torch.float32))
    output = model(measurement, both)
    assert output.shape == (2, 6, 21, 27)
    assert relative_error(output[1:], model(measurement[1:], cameras[1])) < 1e-3


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", [*TRAINABLE, *SOLVERS])
def test_a_black_or_tiny_frame_gives_finite_results(name, kind):
    for size in ((16, 16), (1, 3)):
        model, camera = any_model(name), small_camera(kind, size)
        output = model(torch.zeros(1, *camera.measurement_size), camera)
        assert output.isfinite().all()
        if output.requires_grad:
            output.sum().backward()
            assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)


@pytest.mark.parametrize(
    ("blocks", "released"), [([2, 1], 285_878), ([2, 2], 383_436), ([2, 2, 1], 1_180_504), ([2, 2, 2], 1_550_336)]
)
def test_specat_has_the_releases_parameters_less_its_unused_layer(blocks, released):
    model = build_model(ModelConfig("specat", {"blocks": blocks}), BENCHMARK_WAVELENGTHS)
    assert count_parameters(model) == released - 7_056


@pytest.mark.parametrize("name", ["specat", "mst", "mst_plus_plus"])
def test_fixed_grid_networks_take_any_band_count_but_only_their_own(name):
    wavelengths = np.arange(400, 701, 10.0)
    model, camera = small_model(name, wavelengths), small_camera("cassi", (17, 19), wavelengths, step=1.5)
    assert model(camera(scenes_for(camera)), camera).shape == (1, 31, 17, 19)
    other = small_camera("cassi", (17, 19), wavelengths + 20)
    with pytest.raises(ms.InputError, match="420"):
        model(other(scenes_for(other)), other)


@pytest.mark.parametrize("name", TRAINABLE)
def test_bfloat16_stays_near_float32(name):
    model, camera = small_model(name), small_camera("cassi")
    measurement = camera(scenes_for(camera))
    with torch.autocast("cpu"):
        output = model(measurement, camera)
    output.float().sum().backward()
    assert relative_error(output, model(measurement, camera)) < 0.05


@pytest.mark.parametrize("name", slow_but_for("mgir", "unfolding"))
def test_torch_export_gives_the_same_cube_and_leaves_no_stand_in_behind(name):
    model, camera = small_model(name), small_camera("cassi", (16, 16))
    measurement = camera(scenes_for(camera))
    with torch.no_grad():
        program = torch.export.export(Deployed(model, camera, None, None), (torch.ones_like(measurement),))
        cube = model(measurement, camera)
        assert type(cube) is torch.Tensor and relative_error(program.module()(measurement), cube) < 1e-5


@pytest.mark.parametrize("name", TRAINABLE)
def test_a_stack_of_cameras_is_served_or_refused(name):
    model, camera = small_model(name), ms.CameraStack([small_camera("cassi", seed=seed) for seed in (0, 1)])
    with nullcontext() if model.takes_stacks else pytest.raises(ms.InputError, match="takes one frame"):
        assert ms.reconstruct(model, camera(scenes_for(camera)), camera).shape == (1, 6, 21, 27)


@pytest.mark.parametrize("name", ["mgir", "unfolding", "liif"])
def test_a_model_traces_as_one_graph(name):
    model, camera = small_model(name), small_camera("cassi", (16, 16))
    measurement = camera(scenes_for(camera))
    torch.compiler.reset()
    traced = torch.compile(model, fullgraph=True, backend="eager")
    assert relative_error(traced(measurement, camera), model(measurement, camera)) < 1e-5


class OneDevice(TorchDispatchMode):
    """Fails where a meta tensor meets a CPU one, which the meta device itself often lets pass."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        devices = {leaf.device.type for leaf in tree_leaves(args) if isinstance(leaf, torch.Tensor) and leaf.ndim}
        assert len(devices) <= 1, operation
        return operation(*args, **(kwargs or {}))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", [*TRAINABLE, "gap-tv", "twist", "linear"])
def test_no_stray_cpu_tensor_and_no_wait_for_the_device(name, kind):
    model = small_model(name) if name in TRAINABLE else ms.load_model(name, args={"iterations": 2})
    model, camera = model.to("meta"), small_camera(kind).to("meta")
    with OneDevice():
        output = model(camera(torch.empty(2, 6, 21, 27, device="meta")), camera)
        if output.requires_grad:
            output.sum().backward()
    assert output.is_meta


def test_costs_of_a_known_layer():
    layer, images = torch.nn.Conv2d(3, 5, 3, padding=1), torch.zeros(1, 3, 8, 8)
    assert count_macs(lambda: layer(images)) == 64 * 5 * 27
    tokens = torch.zeros(1, 2, 10, 4)
    assert count_macs(lambda: torch.nn.functional.scaled_dot_product_attention(tokens, tokens, tokens)) == 2 * 800
    assert peak_bytes(lambda: [(images + 1).sum() for _ in range(5)]) == pytest.approx(images.nbytes, abs=32)


def layers(model):
    containers = (torch.nn.ModuleList, torch.nn.ModuleDict, torch.nn.ParameterList)
    return {name: layer for name, layer in model.named_modules() if not isinstance(layer, containers)}


@pytest.mark.parametrize("name", TRAINABLE)
def test_hooks_fire_on_every_layer(name):
    model, silent = small_model(name), set(layers(small_model(name)))
    for path, layer in layers(model).items():
        layer.register_forward_hook(lambda *_, path=path: silent.discard(path))
    for kind in KINDS:
        camera = small_camera(kind, (16, 16))
        ms.reconstruct(model, camera(scenes_for(camera)), camera)
    assert not silent


@pytest.mark.parametrize("name", TRAINABLE)
def test_pruning_and_functional_gradients_work(name):
    model, camera = small_model(name), small_camera("cassi", (16, 16))
    measurement = camera(scenes_for(camera))

    def loss(weights):
        return torch.func.functional_call(model, weights, (measurement, camera)).square().mean()

    weights = {key: weight for key, weight in model.named_parameters() if weight.requires_grad}
    found = torch.func.grad(loss)({key: weight.detach() for key, weight in weights.items()})
    expected = torch.autograd.grad(loss(weights), list(weights.values()), materialize_grads=True)
    assert relative_error(flat(found.values()), flat(expected)) < 1e-4

    kinds = (torch.nn.Conv2d, torch.nn.Conv3d, torch.nn.Linear)
    pruned = [prune.l1_unstructured(layer, "weight", 0.5) for layer in model.modules() if isinstance(layer, kinds)]
    for _ in range(2):
        model(measurement, camera).square().mean().backward()
    gradients = [(layer.weight_orig.grad, layer.weight_mask) for layer in pruned if layer.weight_orig.grad is not None]
    assert gradients and not any((gradient * (1 - mask)).any() for gradient, mask in gradients)


@pytest.mark.parametrize("name", TRAINABLE)
def test_the_accelerated_model_equals_the_plain_one(name, monkeypatch):
    monkeypatch.setattr(strips, "CACHE_ELEMENTS", 2000)
    monkeypatch.setattr(strips, "KEPT_ELEMENTS", 4000)
    # In double precision, so that no slip can hide in the rounding of a deep network.
    model, camera = small_model(name).double(), small_camera("cassi", (48, 16)).double()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.02)
    measurement, fast = camera(scenes_for(camera, 2).double()), ms.accelerate(model)
    assert list(fast.state_dict()) == list(model.state_dict())

    def run(network):
        output = network(measurement, camera)
        weights = [parameter for parameter in network.parameters() if parameter.requires_grad]
        gradients = torch.autograd.grad(output.square().mean(), weights, materialize_grads=True)
        with torch.no_grad():
            return output, flat(gradients), network(measurement, camera), network(measurement.flip(0), camera)

    for found, expected in zip(run(fast), run(model), strict=True):
        assert relative_error(found, expected) < 1e-9


def flat(tensors):
    return torch.cat([tensor.flatten() for tensor in tensors])
