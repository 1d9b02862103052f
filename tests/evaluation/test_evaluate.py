"""`ms.evaluate`, and what results record."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import BANDS, scenes_for, small_camera, small_model
from torch.nn import functional

import mgir_specat as ms
from mgir_specat.evaluation import cost
from mgir_specat.optics.stack import with_side_image
from mgir_specat.reports.tables import format_table


class Blurring(ms.Camera):
    share = 0.5

    def forward(self, cube):
        frame = super().forward(cube)
        return torch.lerp(frame, functional.avg_pool2d(frame, 3, 1, 1), self.share)


def back_projection(measurement, camera):
    return camera.adjoint(measurement) / camera.bands


def test_scenes_in_any_form_give_the_score_of_the_steps_done_by_hand(tmp_path):
    camera = small_camera("cassi")
    batch = scenes_for(camera, 2)
    expected = [ms.score(*pair) for pair in zip(back_projection(camera(batch), camera), batch, strict=True)]
    cubes = [ms.Cube(values.numpy(), BANDS) for values in batch]
    for name, cube in zip("ab", cubes, strict=True):
        ms.write_cube(tmp_path / f"{name}.mat", cube)
    dataset = torch.utils.data.Subset(batch, [0, 1])
    forms = [batch, batch.numpy(), cubes, iter(batch), dataset, tmp_path, sorted(tmp_path.iterdir())]
    for scenes in forms:
        assert list(ms.evaluate(back_projection, camera, scenes).scenes.values()) == expected
    results = ms.evaluate(back_projection, camera, {"one": tmp_path / "a.mat", "two": batch[1]})
    assert results.scenes == {"one": expected[0], "two": expected[1]}
    assert str(results).startswith("back_projection: matlab")


@pytest.mark.parametrize(
    ("scenes", "options", "message"),
    [
        ([], {}, "no scenes"),
        (np.zeros((21, 27, 6)), {}, r"\(bands, H, W\)"),
        ([(1, 2)], {}, "not tuple"),
        (np.full((6, 21, 27), 200.0), {}, "scale"),
        (["generated:1", "generated:1"], {}, "both called"),
        ("generated:1", {"protocol": "mine"}, "no protocol"),
        ("generated:1", {"scale": 0}, "above zero"),
        ("generated:1", {"noise": {"shot": 1}}, "shot_bits"),
    ],
)
def test_mistakes_are_named(scenes, options, message):
    with pytest.raises(ms.InputError, match=message):
        ms.evaluate(back_projection, small_camera("cassi"), scenes, **options)


def test_a_model_in_training_is_scored_in_eval_mode_and_true_float32_and_left_as_it_was(request):
    seen = []

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.Sequential(torch.nn.Conv2d(6, 6, 1), torch.nn.Dropout(), torch.nn.BatchNorm2d(6))

        def forward(self, measurement, camera):
            cube = self.layers(camera.adjoint(measurement))
            seen.append((cube.dtype, self.layers[1].training, torch.backends.cuda.matmul.allow_tf32))
            return cube, "an extra"

    network = Network()
    network.layers[2].eval()
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision("high")
    with torch.autocast("cpu", torch.bfloat16):
        results = ms.evaluate(network, small_camera("cassi"), "generated:1")
    assert set(seen) == {(torch.float32, False, False)}
    assert [network.training, *(layer.training for layer in network.layers)] == [True, True, True, False]
    assert torch.get_float32_matmul_precision() == "high"
    assert results.split is None and results.recipe is None
    assert (results.model, results.parameters, results.macs) == ("Network", 54, 36 * 21 * 27)


def test_operations_are_those_of_the_plain_model_whatever_the_frame(monkeypatch):
    model, camera = small_model("mst"), small_camera("cassi", (128, 16))
    measurement = camera(scenes_for(camera))
    expected = cost.count_macs(lambda: model(measurement, camera))
    assert ms.evaluate(ms.accelerate(model), camera, "generated:1").macs == expected
    monkeypatch.setattr(cost, "WORKING_BYTES", 1)
    assert cost.frame_macs(model, measurement, camera) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("name", ["mgir", "unet3d"])
def test_a_decoders_operations_are_those_of_decoding_every_row(name):
    model, camera = small_model(name), small_camera("cassi")
    measurement = camera(scenes_for(camera))
    expected = cost.count_macs(lambda: model(measurement, camera, size=(50, 37)))
    assert cost.frame_macs(model, measurement, camera, size=(50, 37)) == expected


def test_every_kind_of_camera_is_used_and_recorded():
    plain = small_camera("cassi")
    blurring = Blurring(plain.mask, BANDS, plain.shift_list)
    cameras = {
        "plain": plain,
        "blurring": blurring,
        "sharper": blurring.replace(share=0.1),
        "side": with_side_image(plain, "mono"),
        "tilted": plain.replace(tilt=3.0),
        "black": plain.replace(black=0.3),
        "columns": ms.TransposedCamera(plain),
    }
    results = {name: ms.evaluate("linear", camera, "generated:1", label=name) for name, camera in cameras.items()}
    psnr = {name: own.mean["psnr"] for name, own in results.items()}
    assert psnr["side"] > psnr["plain"] + 1 and min(psnr.values()) > 18
    assert psnr["black"] == pytest.approx(psnr["plain"], abs=0.01)
    for first, second in [*(("plain", name) for name in list(cameras)[1:]), ("blurring", "sharper")]:
        with pytest.raises(ms.InputError, match="their cameras differ"):
            format_table([results[first], results[second]])
    assert "the physics of Blurring" in format_table([results["blurring"], replace(results["blurring"], model="b")])
    assert "CASSI, 2 frames" in format_table([results["side"]])
