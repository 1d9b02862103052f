"""`mgir-specat prepare`."""

from collections import Counter
from pathlib import Path

from ..data.prepare import Preparation, prepare
from ..io.text import read_numbers
from .options import add_reading_options, reading_options
from .parsing import new_parser


def main(argv: list[str]) -> None:
    parser = new_parser("prepare", "Turn a downloaded data set into a training folder.")
    parser.add_argument("sources", nargs="+", help="unpacked folders of scenes, or single scenes")
    parser.add_argument("--out", required=True, help="a new folder")
    parser.add_argument(
        "--target-wavelengths",
        help="the bands to store, in nm: a list, START:STEP:STOP, a text file or `benchmark`",
    )
    parser.add_argument("--split", help="TRAIN/VAL[/TEST] as counts or fractions: 85/10, 0.8/0.1/0.1")
    parser.add_argument("--seed", type=int, default=0, help="decides the split")
    parser.add_argument("--no-clip", action="store_true", help="keep values outside 0-1")
    add_reading_options(parser)
    options = parser.parse_args(argv)
    preparation = Preparation(
        target_wavelengths=read_numbers(options.target_wavelengths) if options.target_wavelengths else None,
        split=options.split,
        seed=options.seed,
        clip=not options.no_clip,
        **reading_options(options),
    )
    manifest = prepare(options.sources, options.out, preparation)
    for folder, count in Counter(Path(scene["file"]).parent for scene in manifest["scenes"].values()).items():
        print(f"{Path(options.out) / folder}: {count} scene{'s' * (count != 1)}")
