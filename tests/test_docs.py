"""The guides work as they are written."""

import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import scenes_for

import mgir_specat as ms
from scripts import python_page

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.S)


def run_commands(page, cli):
    """With less training, on fewer scenes."""
    for line in "".join(blocks(page, "sh")).splitlines():
        arguments = shlex.split(line.replace("--scenes generated", "--scenes generated:1"))[1:]
        if arguments[0] == "train":
            arguments += ["--train.steps", "2", "--data.train", "generated:1", "--data.val", "generated:1:32"]
        cli(*arguments)


def test_add_your_method(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_net.py").write_text(blocks("add-your-method.md", "python")[0])
    Path("my_net.yaml").write_text(blocks("add-your-method.md", "yaml")[0])
    run_commands("add-your-method.md", cli)
    assert "My net" in Path("comparison/table.tex").read_text(encoding="utf-8")
    assert Path("bands.pdf").read_bytes().startswith(b"%PDF")


def test_from_captures_to_cubes(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    camera = ms.load_camera("random", wavelengths="450:10:650", size=(64, 128))
    actual, scene = ms.load_camera("random", wavelengths="450:10:650", size=(64, 128), offset_y=0.6), scenes_for(camera)
    tifffile.imwrite("mask.tif", (255 * camera.mask[0, 0].numpy()).astype(np.uint8))
    for name, reflectance in (("dark", 0 * scene), ("capture", scene), ("white", 0 * scene + 1)):
        tifffile.imwrite(f"{name}.tif", (64 + 2000 * actual(reflectance)[0].numpy()).astype(np.uint16))
    run_commands("cameras.md", cli)
    assert ms.score(ms.read_cube("cube.mat", scale=2000).values, scene[0].numpy())["psnr"] > 25
    assert ms.score(ms.read_cube("reflectance.mat").values, scene[0].numpy())["psnr"] > 25


def test_the_python_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(blocks("cameras.md", "python")[0], names)
    assert names["finer"].shape == (1, 3, 144, 192)
    assert ms.score(ms.read_cube("cube.hdr").values, names["scene"].values)["psnr"] > 25


def test_the_python_page_lists_every_public_name_as_its_docstring_stands():
    text = python_page.PAGE.read_text(encoding="utf-8")
    assert text == python_page.page(), "Run `python scripts/python_page.py`."
    assert set(re.findall(r"^### (\w+)", text, re.M)) == set(ms.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_row_of_a_table_has_as_many_cells_as_its_header(page):
    for table in re.findall(r"(?:^\|.*\n)+", page.read_text(encoding="utf-8"), re.M):
        assert len({len(re.findall(r"(?<!\\)\|", row)) for row in table.splitlines()}) == 1, table
