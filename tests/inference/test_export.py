"""Exported files, opened as their users would open them."""

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import BANDS, relative_error, scenes_for, small_camera, small_model

import mgir_specat as ms
from mgir_specat.devices import constant
from mgir_specat.inference.portable import PortableOperations
from mgir_specat.optics.transposed import TransposedCamera


@pytest.mark.parametrize(
    ("name", "mask"), [("specat", "fabry-perot"), pytest.param("unfolding", "random", marks=pytest.mark.slow)]
)
def test_onnxruntime_matches_the_model_on_another_scene(name, mask, cli, tmp_path):
    model, camera = small_model(name), ms.load_camera(mask, wavelengths=list(BANDS), size=16)
    weights, out = tmp_path / "model.safetensors", tmp_path / "model.onnx"
    ms.save_model(model, weights, camera)
    cli("export", "--model", weights, "--camera.mask", mask, "--camera.size", 16, "--out", out)
    measurement = camera(scenes_for(camera, 3)[2:])
    (cube,) = onnxruntime.InferenceSession(out).run(["cube"], {"measurement": measurement.numpy()})
    assert relative_error(cube, ms.reconstruct(model, measurement, camera)) < 1e-4
    assert b"mgir_specat/models" not in out.read_bytes()


def test_a_file_does_all_that_reconstruct_does(tmp_path):
    model, camera = small_model("liif"), TransposedCamera(small_camera("cassi").replace(black=0.1))
    ms.export(model, camera, tmp_path / "model.pt2", [500, 555], (30, 20), batch=2)
    measurement = torch.rand(2, *camera.measurement_size)
    cube = torch.export.load(tmp_path / "model.pt2").module()(measurement)
    assert relative_error(cube, ms.reconstruct(model, measurement, camera, [500, 555], (30, 20))) < 1e-5


class Noisy(torch.nn.Module):
    def forward(self, measurement, camera):
        return torch.rand_like(camera.adjoint(measurement))


class Branching(torch.nn.Module):
    def forward(self, measurement, camera):
        return camera.adjoint(measurement if measurement.sum() > 0 else -measurement)


@pytest.mark.parametrize("network", [Noisy, Branching])
def test_a_file_that_would_be_wrong_is_not_written(network, tmp_path):
    model, path = network(), tmp_path / "model.pt2"
    path.write_text("earlier")
    with pytest.raises(ms.InputError, match="was not written"):
        ms.export(model, small_camera("cassi"), path)
    assert path.read_text() == "earlier" and model.training


def test_a_constant_first_made_while_exporting_is_real_afterwards():
    class Scaled(torch.nn.Module):
        def forward(self, values):
            return values * constant((0.125, 7.5), values.device)

    torch.export.export(Scaled(), (torch.ones(2),))
    assert Scaled()(torch.ones(2)).tolist() == [0.125, 7.5]


@pytest.mark.parametrize("size", [(8, 12), (9, 13)])
def test_portable_operations_equal_numpys(size):
    images = torch.rand(2, 7, 10)
    matrices = images @ images.mT + torch.eye(7)
    with PortableOperations():
        spectra, row_spectra = torch.fft.rfft2(images, size), torch.fft.rfft(images, size[1])
        found = [spectra, row_spectra, torch.fft.irfft2(spectra, size), torch.fft.irfft(row_spectra, size[1])]
        found.append(torch.linalg.solve_ex(matrices, images).result)
    padded = np.pad(images.numpy(), ((0, 0), (0, size[0] - 7), (0, size[1] - 10)))
    expected = [np.fft.rfft2(padded), np.fft.rfft(padded[:, :7]), padded, padded[:, :7]]
    for ours, theirs in zip(found, [*expected, np.linalg.solve(matrices.numpy(), images.numpy())], strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs, atol=1e-4)
