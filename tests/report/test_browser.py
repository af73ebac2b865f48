import json
import os
import re
import shutil
import subprocess
from html import unescape

import pytest

from tests.report.studies import MARKUP

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--enable-logging=stderr"),
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
# Under this policy, any request but for the page's own data is refused, and logged as an error.
OFFLINE = """<meta http-equiv="Content-Security-Policy"
content="default-src 'none'; img-src data:;
script-src 'unsafe-inline'; style-src 'unsafe-inline'">"""
VISITOR = """<script>addEventListener("load", () => {
  const find = (selector) => document.querySelector(selector);
  const box = () => find("#viewer svg").getAttribute("viewBox").split(" ").map(Number);
  const seen = { whole: box() };
  find("#zoom-in").click();
  seen.zoomed = box();
  find("#viewer svg").dispatchEvent(new PointerEvent("pointerdown", { clientX: 300 }));
  dispatchEvent(new PointerEvent("pointermove", { clientX: 280 }));
  seen.dragged = box();
  seen.frame = find("#viewer svg").clientWidth;
  seen.bar = [find("#scale-bar").textContent, find("#scale-bar").offsetWidth];
  find("[name=layer][value='2']").click();
  const shown = document.querySelectorAll("[data-layer]:not(.off)");
  seen.layers = [...shown].map((part) => part.dataset.layer);
  seen.undrawn = [...document.images].filter((image) => !image.naturalWidth).length;
  seen.plot = find("#plots title").textContent;
  seen.leftOut = find("#left-out").innerText;
  document.body.textContent = JSON.stringify(seen);
  console.log("visited");
})</script></body>"""

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")


@pytest.fixture(scope="module")
def visit(mapped, tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    page = mapped.html.replace("<head>", f"<head>{OFFLINE}").replace("</body>", VISITOR)
    (folder / "report.html").write_text(page, encoding="utf-8")
    address = (folder / "report.html").as_uri()
    command = [CHROMIUM, *FLAGS, f"--user-data-dir={folder / 'profile'}", "--dump-dom", address]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    seen = json.loads(unescape(re.search("<body>(.*)</body>", done.stdout, re.DOTALL)[1]))
    return seen | {"console": re.findall(r':CONSOLE.*?\] "(.*?)"', done.stderr)}


def test_it_loads_with_no_errors_and_no_network(visit):
    assert visit["console"] == ["visited"]
    assert visit["undrawn"] == 0


def test_a_plot_id_holding_html_shows_as_text(visit):
    assert visit["plot"].startswith(f"on {MARKUP}")
    assert f"off {MARKUP}" in visit["leftOut"]


def test_the_map_zooms_pans_and_changes_layer(visit):
    metres_per_pixel = visit["zoomed"][2] / visit["frame"]
    assert visit["zoomed"][2] == pytest.approx(visit["whole"][2] / 2)
    assert visit["dragged"][0] - visit["zoomed"][0] == pytest.approx(20 * metres_per_pixel)
    assert visit["layers"] == ["2", "2"]
    label, pixels = visit["bar"]
    assert float(label.removesuffix(" m")) == pytest.approx(pixels * metres_per_pixel, rel=0.02)
