"""`mgir-specat simulate`: turn a scene into a measurement."""

from pathlib import Path

from ..errors import InputError
from ..io.writing import check_writable, write_measurement
from . import options as shared
from .parsing import new_parser


def main(argv: list[str]) -> None:
    parser = new_parser("simulate", "Measure a scene through a camera: the plain sum, with optional noise.")
    parser.add_argument("scene", help="a cube's file, or `generated`")
    shared.add_reading_options(parser)
    shared.add_camera_options(parser)
    parser.add_argument("--seed", type=int, default=0, help="of the sensor noise")
    parser.add_argument("--out", type=Path, required=True, help="the measurement's file")
    options = parser.parse_args(argv)
    config = shared.camera_config(options)
    check_writable(options.out, "measurement")
    shared.refuse_replacing_inputs([options.out], [options.scene, config.mask])

    from ..data.scenes import Reading, find_scenes
    from ..evaluation.evaluate import fit_sizes
    from ..optics.loading import build_camera
    from ..optics.noise import add_noise

    camera = build_camera(config)
    scenes = find_scenes(options.scene, "val", Reading(**shared.reading_options(options)), camera.size)
    if len(scenes) > 1 and Path(options.scene).is_dir():
        raise InputError(f"{options.scene} holds {len(scenes)} scenes. Give one.")
    values = scenes[0].load(camera.wavelengths).cube.values
    if config.curves:
        camera = build_camera(config, frame=values.shape[1:])
    (height, width), camera = fit_sizes(values.shape[1:], camera)
    measurement = add_noise(camera(values[None, :, :height, :width]), camera.bands, config.noise, options.seed)
    write_measurement(options.out, measurement[0].numpy(), mask_hash=camera.fingerprint)
    print(f"Wrote {options.out}: {measurement.shape[1]}x{measurement.shape[2]}, through {camera}.")
