"""The commands and code in the docs run, their studies load, and their links lead somewhere."""

import re
import runpy
import shlex
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest
import rasterio

from phytomass.cli import app
from phytomass.core.errors import InputError
from phytomass.workflow.study import Study

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def follow(page):
    names = {}
    for language, code in blocks(page):
        if language == "python":
            exec(code, names)
        for line in code.splitlines() if language == "sh" else ():
            program, *arguments = shlex.split(line, comments=True)
            assert program == "phytomass"
            app(arguments, standalone_mode=False)
    return names


def test_the_tutorial_runs_and_the_demo_finds_its_truth(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow(ROOT / "docs/tutorial.md")
    with rasterio.open("demo/results/map.tif") as mapped, rasterio.open("demo/truth.tif") as raster:
        estimate = mapped.read(1, masked=True)
        truth = raster.read(1, window=raster.window(*mapped.bounds))[~estimate.mask]
    whole = pd.read_csv("demo/results/totals.csv").iloc[0]
    assert whole["mean"] == pytest.approx(truth.mean(), rel=0.04)
    rmse = ((estimate.compressed() - truth) ** 2).mean() ** 0.5
    assert pd.read_csv("demo/results/metrics.csv")["rmse"][0] == pytest.approx(rmse, rel=0.25)
    assert Path("again/map.tif").read_bytes() == Path("results/map.tif").read_bytes()


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert follow(ROOT / "docs/python.md")["results"].metrics["r2"][0] > 0.7


def test_the_python_guide_finds_its_truth(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = follow(ROOT / "docs/python-guide.md")
    whole, truth = names["totals"].iloc[0], names["truth"]
    assert whole["mean_lower"] < truth.mean() < whole["mean_upper"] < 1.05 * truth.mean()
    rmse = float(((names["biomass"]["estimate"] - truth) ** 2).mean() ** 0.5)
    assert names["result"].metrics["rmse"][0] == pytest.approx(rmse, rel=0.25)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_studies_and_links_are_sound(page):
    for code in (code for language, code in blocks(page) if language == "toml"):
        try:
            Study.load(tomllib.loads(code))
        except InputError as error:  # an excerpt may leave out required keys, and nothing else
            assert all("is missing" in line for line in str(error).splitlines()), code
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs/write_reference.py"))
    remedy = f"Run: {sys.executable} docs/write_reference.py"
    assert script["PAGE"].read_text(encoding="utf-8") == script["reference"](), remedy
