"""MGIR as its paper has it, beside MST-S: one small fixed CASSI mask, the same samples and the same recipe.

    python -m benchmarks.mgir_reading DATA --out runs/reading

Not being shown the mask, MGIR can learn it at one size only. So the validation scenes are measured tile by tile,
and each is scored whole. A run that was stopped continues.
"""

import argparse
from pathlib import Path
from statistics import mean
from typing import Any

import torch

import mgir_specat as ms

SIDE = 32
MODELS: dict[str, dict[str, Any]] = {
    "mst_s": {"name": "mst"},
    "mgir": {"name": "mgir"},
    "mgir_no_first_norm": {"name": "mgir", "args": {"first_norm": False}},
    "mgir_shown_the_mask": {"name": "mgir", "args": {"inputs": "mask"}},
}
RECIPE = {"batch_size": 2, "schedule": "linear", "warmup": 50, "clip": 0.2, "validations": 1}
RATES = {"adam": 2e-3, "muon": 4e-3}


@torch.no_grad()
def tiled_psnr(source: str | Path, camera: ms.Camera, folder: Path) -> float:
    model, scores = ms.accelerate(ms.load_model(source)), []
    for path in sorted(folder.iterdir()):
        truth = torch.as_tensor(ms.resample(ms.read_cube(path), camera.wavelengths).values)
        rows = [model(camera(torch.stack(row.split(SIDE, 2))), camera) for row in truth.split(SIDE, 1)]
        cube = torch.cat([torch.cat(row.unbind(), 2) for row in rows], 1)
        scores.append(ms.score(cube, truth)["psnr"])
    return mean(scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--optimizer", choices=RATES, default="adam", help="the paper's is Adam")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["mst_s", "mgir"])
    options = parser.parse_args()
    whole, val = (
        ms.load_camera(options.data / "masks/cassi_256.mat", wavelengths="benchmark"),
        options.data / "cave/val",
    )
    camera = whole.crops([(0, 0)], SIDE, SIDE)
    print(f"gap-tv: {tiled_psnr('gap-tv', camera, val):.2f} dB", flush=True)
    data = {"train": options.data / "cave/train", "val": "generated:1", "crop": SIDE, "augment": "flips"}
    train = RECIPE | {"steps": options.steps, "optimizer": options.optimizer, "lr": RATES[options.optimizer]}
    for name in options.models:
        run = options.out / f"{name}_{options.optimizer}"
        ms.train({"model": MODELS[name], "data": data, "train": train}, run, camera=camera)
        print(f"{name}: {tiled_psnr(run, camera, val):.2f} dB", flush=True)


if __name__ == "__main__":
    main()
