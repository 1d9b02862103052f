"""Time and peak memory of each subcommand, start-up included, on small and large generated inputs.

python -m benchmarks.commands
"""

import os
import tempfile

from .processes import run

SHIPPED_FRAMES = ((257, 255), (660, 660), (811, 811), (2704, 3376))


def row(work: str, command: str, status: int = 0) -> None:
    cost = run(command, status)
    print(f"| {work} | {cost.seconds:.1f} | {cost.peak_mib:.0f} |", flush=True)


def frames() -> None:
    for height, width in SHIPPED_FRAMES:
        camera, size = f"--camera.mask random --camera.size [{height},{width}]", f"{height}x{width}x28"
        row(f"`simulate`, {size}", f"simulate generated:1 {camera} --out y.mat")
        row(f"`reconstruct`, shipped model, {size}", f"reconstruct y.mat {camera} --out cube.h5")
        row(f"`info`, {size}", "info cube.h5")


def continuous() -> None:
    data = "--data.train generated:1 --data.val generated:1:32 --camera.wavelengths 400:10:700"
    row("`train`, one step of MGIR", f"train --config mgir_cassi_cpu {data} --train.steps 1 --out mgir")
    for side, bands in ((256, 31), (256, 241), (1024, 31)):
        camera = f"--camera.mask random --camera.size {side} --camera.wavelengths 400:10:700"
        run(f"simulate generated:1 {camera} --out y.mat")
        command = f"reconstruct y.mat --model mgir --any-mask {camera} --bands {bands} --out cube.h5"
        row(f"`reconstruct`, MGIR, {side}x{side}x{bands}", command)


def scene_sets() -> None:
    camera = "--camera.mask random --camera.size [93,121]"
    for count in (20, 200):
        scenes, what = f"{count}/Linear/cubes", f"{count} scenes of 93x121x28"
        command = f"compare --models pretrained linear --scenes generated:{count} {camera} --out {count}"
        row(f"`compare`, two models, {what}", command)
        row(f"`eval`, shipped model, {what}", f"eval --model pretrained --scenes {scenes} {camera}")
        row(f"`score`, {what}", f"score --pred {scenes} --truth {count}/truth")
        row(f"`prepare`, {what}", f"prepare {scenes} --out prepared{count}")
        row(f"`table`, {what}", f"table {count} --format latex")
        row(f"`figure bands`, {what}", f"figure bands {count} --out bands.pdf")


def main() -> None:
    print("| Work | Seconds | Peak memory (MiB) |\n| --- | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["MGIR_SPECAT_CACHE"] = "cache"
        row("`train --help`", "train --help")
        row("A config error", "train --config specat_filter --train.lr fast --out run", status=2)
        row("`bench`", "bench")
        scene_sets()
        continuous()
        frames()


if __name__ == "__main__":
    main()
