"""Trained weights on real scenes."""

import pytest
import scipy.io
import torch

import mgir_specat as ms
from benchmarks.second_view import second_view_score
from mgir_specat.data.scenes import Reading, find_scenes
from mgir_specat.evaluation.evaluate import Sampling, evaluate
from mgir_specat.inference.loading import PRETRAINED_FOLDER


@pytest.fixture(scope="module")
def benchmark_camera(shared_data):
    return ms.load_camera(shared_data / "masks/cassi_256.mat", wavelengths="benchmark")


def test_each_shipped_file_is_under_eight_megabytes():
    assert 0 < max(path.stat().st_size for path in PRETRAINED_FOLDER.iterdir()) < 8e6


def test_trained_mst_s_scores_on_kaist_as_in_its_authors_code(shared_data, benchmark_camera):
    model = ms.load_model(shared_data / "weights/mst_s.pth")
    assert second_view_score(model, benchmark_camera, shared_data / "kaist") == pytest.approx(41.7, abs=0.05)
    measurement = torch.from_numpy(scipy.io.loadmat(shared_data / "kaist/scene01.mat")["measurement"])[None]
    truth = ms.read_cube(shared_data / "kaist/scene01_corner_truth.mat").values
    corner = ms.reconstruct(model, measurement, benchmark_camera)[0, :, :128, :128].numpy()
    assert ms.score(corner, truth, "toolbox")["psnr"] == pytest.approx(33.17, abs=0.01)


def test_the_shipped_model_on_kaist(shared_data, benchmark_camera):
    assert second_view_score(ms.load_model("pretrained"), benchmark_camera, shared_data / "kaist") > 45.6


@pytest.fixture(scope="module")
def filter_array(shared_data):
    return ms.load_camera(shared_data / "masks/fabry_perot_256.mat", wavelengths="benchmark")


@pytest.mark.parametrize(("noise", "least"), [(None, 39.6), ({"shot_bits": 11}, 37.2)])
def test_the_shipped_model_on_the_filter_array(shared_data, filter_array, noise, least):
    results = ms.evaluate(ms.load_model("pretrained"), filter_array, shared_data / "cave/val", noise=noise)
    assert results.mean["psnr"] > least


def test_the_shipped_specat_gives_the_score_on_its_card(shared_data, filter_array):
    model = ms.load_model("pretrained:specat")
    psnr = ms.evaluate(model, filter_array, shared_data / "cave/val").mean["psnr"]
    assert psnr > 39 and psnr == pytest.approx(model.card.validation_psnr, abs=0.01)


def test_the_shipped_mgir_beats_its_own_output_interpolated(shared_data, filter_array):
    model, scene = ms.load_model("pretrained:mgir"), str(shared_data / "cave/val/paints.mat")
    continuous, interpolated = (
        evaluate(model, filter_array, find_scenes(scene, "val", Reading(), filter_array.size), sampling).mean["psnr"]
        for sampling in (Sampling(scale=4), Sampling(scale=4, interpolate=True))
    )
    assert continuous > interpolated + 0.3
