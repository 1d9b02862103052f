from functools import partial

import literal_mgir
import pytest
import torch
from helpers import BANDS, SMALL_MGIR, relative_error, scenes_for, small_camera, small_model
from torch.nn import functional

import mgir_specat as ms
from mgir_specat.evaluation.cost import count_parameters, peak_bytes
from mgir_specat.inference.acceleration import mgir_decoder, volumes
from mgir_specat.models.grid import Grid, cell_centres
from mgir_specat.models.mgir.decoder import Decoder
from mgir_specat.models.mgir.encoder import Block
from mgir_specat.models.mgir.settings import MgirSettings
from mgir_specat.models.registry import ModelConfig, build_model
from mgir_specat.training.config import load_config

DECODERS = [
    {},
    {"heads": 1},
    {"heads": 3},
    {"heads": 0},
    {"position": "linear"},
    {"position": "none"},
    {"fusion": "concat"},
]
SHAPES = [(5, 9, 13), (3, 5, 7), (3, 3, 4), (3, 2, 2)]
QUERIES = {
    "on the grid": [torch.arange(float(length)) for length in SHAPES[0]],
    "one band": [torch.tensor([2.75]), torch.arange(9.0), torch.arange(13.0)],
    "off it, to the borders": [
        torch.tensor([0, 0.3, 2.75, 4]),
        torch.tensor([-0.5, -0.1, 3.4, 8.49]),
        torch.tensor([-0.25, 0.5, 7.9, 12.4, 12.5]),
    ],
}


def decoder_and_codes(variant):
    torch.manual_seed(0)
    return Decoder(MgirSettings(**variant)), [torch.randn(2, 16, *shape, requires_grad=True) for shape in SHAPES]


def decoded(decoder, codes, positions, regular=False):
    return decoder(codes, tuple(positions[0].tolist()), Grid((), *positions[1:], regular))


def assert_literal(decoder, found, codes, positions):
    expected = literal_mgir.decode(decoder, codes, positions)
    assert relative_error(found, expected) < 1e-5
    inputs, weights = [*codes[: decoder.levels], *decoder.parameters()], torch.randn_like(found)
    gradients = [torch.autograd.grad(output, inputs, weights) for output in (found, expected)]
    for ours, literal in zip(*gradients, strict=True):
        assert (ours - literal).norm() <= 1e-4 * literal.norm() + 1e-7


@pytest.fixture
def in_blocks(monkeypatch):
    """The accelerated decoder takes even the smallest grid in blocks, and never the plain way."""
    monkeypatch.setattr(mgir_decoder, "LEAST_BLOCKS", 1)
    monkeypatch.setattr(mgir_decoder, "CPU_CHUNK", 100)
    monkeypatch.delattr(Decoder, "_aggregate")


@pytest.mark.parametrize("positions", QUERIES.values(), ids=QUERIES)
@pytest.mark.parametrize("variant", DECODERS, ids=str)
def test_outputs_and_gradients_match_the_literal_equations(variant, positions):
    decoder, codes = decoder_and_codes(variant)
    assert_literal(decoder, decoded(decoder, codes, positions), codes, positions)


@pytest.mark.parametrize("spans", [mgir_decoder.CPU_SPANS, mgir_decoder.GPU_SPANS], ids=["cpu", "gpu"])
@pytest.mark.parametrize("variant", [variant for variant in DECODERS if variant != {"heads": 0}], ids=str)
def test_decoding_in_blocks_matches_the_literal_equations(variant, spans, in_blocks, monkeypatch):
    monkeypatch.setattr(mgir_decoder, "CPU_SPANS", spans)
    decoder, codes = decoder_and_codes(variant)
    decoder, codes = decoder.double(), [code.double() for code in codes]
    positions = [torch.arange(9) / 2, cell_centres(18, 9, "cpu"), torch.arange(13.0)]
    found = decoded(ms.accelerate(decoder), codes, positions, regular=True)
    assert_literal(decoder, found, codes, [axis.double() for axis in positions])


@pytest.mark.parametrize("seed", range(4))
@torch.no_grad()
def test_decoding_in_blocks_takes_any_grid(seed, in_blocks):
    decoder, codes = decoder_and_codes({})
    torch.manual_seed(seed)
    bands = 4 * torch.rand(seed + 1)
    rows, columns = (cell_centres(int(torch.randint(1, 16, ())), cells, "cpu") for cells in SHAPES[0][1:])
    positions = [bands, rows[len(rows) // 3 :], columns]
    found = decoded(ms.accelerate(decoder), codes, positions)
    assert relative_error(found, literal_mgir.decode(decoder, codes, positions)) < 1e-5


@pytest.mark.parametrize("chunk", [1, 30, 200])
@torch.no_grad()
def test_chunking_changes_nothing(chunk, monkeypatch):
    decoder, codes = decoder_and_codes({})
    whole = decoded(decoder, codes, QUERIES["on the grid"])
    monkeypatch.setattr("mgir_specat.models.mgir.decoder.CPU_CHUNK", chunk)
    assert relative_error(decoded(decoder, codes, QUERIES["on the grid"]), whole) < 1e-6


@torch.no_grad()
def test_memory_for_one_band_does_not_grow_with_the_cameras_bands():
    decoder, positions = Decoder(MgirSettings(heads=1)), [torch.tensor([1.5]), *torch.linspace(0, 7, 64).expand(2, -1)]
    few, many = (peak_bytes(partial(decoded, decoder, [torch.rand(1, 16, n, 8, 8)], positions)) for n in (4, 32))
    assert many < 1.1 * few


@pytest.mark.parametrize("groups", [1, 4])
@pytest.mark.parametrize("stride", [(1, 1, 1), (2, 2, 2), (1, 2, 2)])
def test_a_thin_3d_convolution_is_the_same_accelerated(stride, groups):
    layer, volume = torch.nn.Conv3d(4, 8, 3, stride, 1, groups=groups), torch.randn(2, 4, 5, 7, 6)
    assert relative_error(ms.accelerate(layer)(volume), layer(volume)) < 1e-6


def test_a_block_that_is_recomputed_has_the_same_gradient(monkeypatch):
    monkeypatch.setattr(volumes, "RECOMPUTED_ELEMENTS", 0)
    block, volume = Block(4, "ssdw"), torch.randn(2, 4, 5, 7, 6, requires_grad=True)
    fast = ms.accelerate(block)
    assert relative_error(*(torch.autograd.grad(run(volume).square().sum(), volume)[0] for run in (fast, block))) < 1e-5


@pytest.mark.parametrize("mixer", ["ssdw", "dense5", "window"])
@pytest.mark.parametrize("height", [16, 33, 50])
def test_a_block_is_the_same_in_slabs(mixer, height, monkeypatch):
    monkeypatch.setattr(volumes, "SLAB_ELEMENTS", 0)
    torch.manual_seed(0)
    block, volume = Block(4, mixer).double(), torch.randn(2, 4, 5, height, 7, dtype=torch.float64)
    with torch.no_grad():
        torch.testing.assert_close(ms.accelerate(block)(volume), block(volume))


def test_ssdw_block_matches_3d_convolutions():
    block, volume = Block(4, "ssdw"), torch.randn(2, 4, 5, 7, 6)
    mixer = block.mixer

    def point(layer, x):
        return functional.conv3d(x, layer.weight[..., None], layer.bias)

    x = point(mixer.before[1], mixer.before[0](volume))
    x = functional.conv3d(x, mixer.mix.spatial.weight[:, :, None], mixer.mix.spatial.bias, padding="same", groups=4)
    x = functional.conv3d(x, mixer.mix.spectral.weight[..., None], mixer.mix.spectral.bias, padding="same", groups=4)
    middle = volume + point(mixer.after, x)
    expected = middle + point(block.mlp[3], functional.gelu(point(block.mlp[1], block.mlp[0](middle))))
    assert relative_error(block(volume), expected) < 1e-6


def test_parameter_counts_are_the_papers():
    assert count_parameters(build_model(ModelConfig("mgir"), BANDS)) == pytest.approx(0.92e6, rel=0.03)
    small, large = (
        count_parameters(build_model(load_config("mgir_cassi_icvl_a", {"model": {"args": {"mixer": m}}}).model, BANDS))
        for m in ("dense3", "dense5")
    )
    assert round((large - small) / 1e6, 2) == 34.12


@pytest.mark.parametrize(
    "variant",
    [*({"mixer": m} for m in ("window", "global", "dense3", "dense5")), {"embedding": "dense"}, {"inputs": "estimate"}],
    ids=str,
)
def test_every_weight_of_a_variant_is_trained(variant):
    camera = small_camera("cassi", (9, 11))
    model = build_model(ModelConfig("mgir", SMALL_MGIR | variant), BANDS)
    model(camera(scenes_for(camera)), camera).sum().backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())


def extended_model():
    torch.manual_seed(0)
    args = SMALL_MGIR | {"inputs": "relative", "first_norm": False, "subpixels": 2, "kernel_width": 4}
    return build_model(ModelConfig("mgir", args), BANDS).eval()


@pytest.mark.parametrize("kind", ["cassi", "filter"])
@torch.no_grad()
def test_relative_inputs_make_the_model_scale_equivariant(kind):
    model, camera = extended_model().double(), small_camera(kind).double()
    measurement = camera(scenes_for(camera).double())
    untrained = model(measurement, camera, size=(30, 40))
    for parameter in model.parameters():
        parameter.add_(torch.randn_like(parameter), alpha=0.1)
    cube = model(measurement, camera, size=(30, 40))
    assert relative_error(cube, untrained) > 0.01
    assert relative_error(model(measurement / 50, camera, size=(30, 40)), cube / 50) < 1e-6


@torch.no_grad()
def test_a_subpixels_filter_reads_the_pixels_round_it():
    model, camera = extended_model(), small_camera("filter", (8, 10))
    measurement = camera(scenes_for(camera))
    estimate, smooth = model(measurement, camera), model(measurement, camera, size=(16, 20))
    # The lower left sub-pixel takes the whole difference to the next pixel on the right.
    model.subpixels.kernels.bias.view(5, 5, 2, 2)[2, 3, 1, 0] = 5
    expected = torch.zeros_like(smooth)
    expected[..., 1::2, :-2:2] = estimate.diff(dim=3)
    assert relative_error(model(measurement, camera, size=(16, 20)) - smooth, expected) < 1e-4


@pytest.mark.parametrize("name", ["mgir", "unfolding", "unet3d", "liif"])
@torch.no_grad()
def test_a_point_has_one_value_on_every_grid(name):
    model, camera = small_model(name), small_camera("cassi", (10, 14))
    measurement = camera(scenes_for(camera))
    fine = model(measurement, camera, wavelengths=[450, 463.5, 520, 650], size=(30, 42))
    assert relative_error(fine[:, [0, 2, 3], 1::3, 1::3], model(measurement, camera)[:, [0, 2, 5]]) < 1e-5
    assert model(measurement, camera, size=(15, 19)).shape == (1, 6, 15, 19)


@pytest.mark.parametrize("name", ["mgir", "unfolding"])
def test_refusals(name):
    model, camera = small_model(name), small_camera("cassi")
    measurement = camera(scenes_for(camera))
    with pytest.raises(ms.InputError, match="700"):
        model(measurement, camera, wavelengths=[500, 700])
    with pytest.raises(ms.InputError, match="limit"):
        model(measurement, camera, size=(50_000, 50_000))
