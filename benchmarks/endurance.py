"""Long runs' promises at full size: many kills, and a large scene store. It needs 8 GB of temporary disk.

python -m benchmarks.endurance [kills] [store]
"""

import os
import random
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from scipy.io import savemat

from mgir_specat import generate_scene
from mgir_specat.io.atomic import STAGING_PREFIX
from mgir_specat.io.bands import BENCHMARK_WAVELENGTHS

from .processes import run, start

KILLS = 20
SMALL_RUN = "train --config specat_filter_cpu --data.val generated:1:32"


def kills() -> None:
    command = (
        f"{SMALL_RUN} --data.train generated:2 --train.batch_size 1 --data.crop 16 --train.steps 200 "
        "--train.save_every 1 --train.average 0.9 --camera.noise.shot_bits 11 --out"
    )
    run(f"{command} unbroken")
    state, rng, during_saves = Path("killed/state.pt"), random.Random(0), 0

    def saved_at() -> int:
        return state.stat().st_mtime_ns if state.exists() else 0

    for _ in range(KILLS):
        before, process = saved_at(), start(f"{command} killed")
        while saved_at() == before:
            if process.poll() is not None:
                raise SystemExit("The run ended before it could be killed.")
            time.sleep(0.002)
        time.sleep(rng.uniform(0, 0.3))
        process.kill()
        process.wait()
        during_saves += any(state.parent.glob(f"{STAGING_PREFIX}*"))
    run(f"{command} killed")
    unbroken, killed = (load_file(f"{folder}/last.safetensors") for folder in ("unbroken", "killed"))
    same = all(torch.equal(unbroken[key], killed[key]) for key in unbroken)
    print(f"{KILLS} kills, {during_saves} while a file was being written. Bit-identical weights: {same}.")


def store() -> None:
    pixels = (generate_scene(BENCHMARK_WAVELENGTHS, (1024, 1024), 0).values.transpose(1, 2, 0) * 65535).astype("u2")
    for count in (4, 40):
        Path(f"cave{count}").mkdir()
        for index in range(count):
            savemat(f"cave{count}/scene{index + 1}.mat", {"img_expand": np.roll(pixels, index, 0)})
        command = f"{SMALL_RUN} --data.train cave{count}"
        first, second = (run(f"{command} --train.steps {steps} --out run{count}_{steps}") for steps in (40, 1))
        print(
            f"{count} scenes of 1024x1024x28: converting and 40 steps take {first.seconds:.0f} s and "
            f"{first.private_mib:.0f} MiB of private memory; a second, one-step run takes {second.seconds:.1f} s."
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["MGIR_SPECAT_CACHE"] = "cache"
        for name in sys.argv[1:] or ("kills", "store"):
            {"kills": kills, "store": store}[name]()


if __name__ == "__main__":
    main()
