"""Small cameras, models and configs that many tests share."""

import numpy as np
import pytest
import torch
import yaml

import mgir_specat as ms
from mgir_specat.models.registry import MODELS, SOLVERS, ModelConfig, build_model
from mgir_specat.schema import merged
from mgir_specat.training.config import load_config

BANDS = (450.0, 480.0, 520.0, 560.0, 600.0, 650.0)
SMALL_MGIR = {"width": 4, "depths": [1, 1, 1, 1], "code_width": 4, "aggregator_width": 8}
SMALL_UNFOLDING = {"stages": 2, "widths": [8, 8], "rank": 4, "materials": 3, "start_iterations": 3}
TRAINABLE = {
    "specat": {"name": "specat", "args": {"blocks": [1, 1]}},
    "mgir": {"name": "mgir", "args": SMALL_MGIR | {"inputs": "mask"}},
    "unfolding": {"name": "unfolding", "args": SMALL_UNFOLDING},
    "mst": {"name": "mst", "args": {"blocks": [1, 1]}},
    "mst_plus_plus": {"name": "mst_plus_plus", "args": {"stages": 1}},
    "tsa_net": {"name": "tsa_net", "args": {"width": 4, "heads": 2, "size": 80}},
    "gap_net": {"name": "gap_net", "args": {"stages": 2, "width": 4}},
    "hdnet": {"name": "hdnet", "args": {"blocks": 2, "width": 8}},
    "cst": {"name": "cst"},
    "birnat": {"name": "birnat", "args": {"width": 2}},
    "dauhst": {"name": "dauhst", "args": {"stages": 1, "frame": [32, 32]}},
    "padut": {"name": "padut", "args": {"stages": 2}},
    "sst": {"name": "sst"},
    "lrdun": {"name": "lrdun", "args": {"stages": 2, "rank": 3, "width": 4}},
    "unet3d": {"name": "unet3d", "args": {"width": 4, "levels": 2}},
    "liif": {"name": "mst", "args": {"blocks": [1]}, "liif": True},
}
# A family with no line above is tested at its default size.
TRAINABLE |= {name: {"name": name} for name in MODELS if name not in (*TRAINABLE, *SOLVERS)}


def slow_but_for(*quick):
    """Every trainable model's name, for a test that takes too long to run on them all each time."""
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in TRAINABLE]


def small_model(name, wavelengths=BANDS):
    torch.manual_seed(0)
    return build_model(ModelConfig(**TRAINABLE[name]), wavelengths).eval()


def small_camera(kind, size=(21, 27), wavelengths=BANDS, **options):
    mask = "random" if kind == "cassi" else "fabry-perot"
    return ms.load_camera(mask, wavelengths=list(wavelengths), size=size, **options)


def scenes_for(camera, count=1):
    cubes = [ms.generate_scene(camera.wavelengths, camera.size, seed).values for seed in range(count)]
    return torch.from_numpy(np.stack(cubes))


def small_run(model="specat", /, **changes):
    """The sections of a config that trains in a moment."""
    sections = {
        "model": TRAINABLE[model],
        "camera": {"mask": "random", "size": 24, "wavelengths": list(BANDS)},
        "data": {"train": "generated:3:32", "val": "generated:1:24", "crop": 16},
        "train": {"steps": 4, "batch_size": 2, "lr": 1e-3, "validations": 1, "device": "cpu", "precision": "float32"},
    }
    return merged(sections, changes)


def small_config(folder, model="specat", /, **changes):
    return load_config(write_config(folder, model, **changes))


def write_config(folder, model="specat", /, **changes):
    path = folder / "config_under_test.yaml"
    path.write_text(yaml.safe_dump(small_run(model, **changes)))
    return path


def relative_error(found, expected):
    found, expected = torch.as_tensor(found).double(), torch.as_tensor(expected).double()
    return ((found - expected).norm() / expected.norm()).item()
