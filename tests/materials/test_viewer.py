"""The page that `codec view` writes, in headless Chromium."""

import base64
import html
import io
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

import codec
from codec.cli import main
from materials.scenes import psnr

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FLAGS = """--headless --disable-gpu --enable-unsafe-swiftshader --disable-quic --no-first-run --disable-sync
--disable-background-networking --disable-component-update --virtual-time-budget=60000 --dump-dom""".split()  # noqa: SIM905
MARKUP = """<img src=x onerror="document.title='hit'"><script>$data${title}<!--&amp;'.shc"""

# Acts as a visitor would, and leaves what it saw in the document.
VISITOR = """
<script type="module">
const canvas = document.querySelector("canvas"), slider = document.getElementById("k");
const status = document.getElementById("status");
window.requestAnimationFrame = queueMicrotask;  // frames do not keep up with virtual time
while (status.textContent.startsWith("Loading")) await new Response(new Blob(["wait"])).text();
const seen = { status: status.textContent, title: document.title, heading: document.querySelector("h1").textContent };
seen.images = document.images.length;
async function look(name) {
  await null;
  seen[name] = canvas.toDataURL().split(",")[1];
}
function point(x, y, shiftKey) {
  const box = canvas.getBoundingClientRect();
  const clientX = box.left + (box.width * (1 + x)) / 2, clientY = box.top + (box.height * (1 - y)) / 2;
  canvas.dispatchEvent(new PointerEvent("pointermove", { clientX, clientY, shiftKey }));
}
canvas.style = `flex: none; width: ${10 * canvas.width}px; height: ${10 * canvas.height}px`;
await look("opened");
point(0.6, -0.3, true);
point(-0.2, 0.7, false);
await look("moved");
slider.value = 2;
slider.dispatchEvent(new Event("input"));
await look("cut");
document.body.innerHTML = "<pre></pre>";
document.querySelector("pre").textContent = JSON.stringify(seen);
</script>
"""


def write_page(folder, stream, *options):
    (folder / MARKUP).write_bytes(stream)
    assert main(["view", str(folder / MARKUP), "-o", str(folder / "page.html"), *options]) == 0
    return folder / "page.html"


def visit(page):
    if not CHROMIUM:
        pytest.skip("no Chromium or Chrome is installed")
    page.write_text(page.read_text("utf-8").replace("</body>", VISITOR + "</body>"), "utf-8")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [CHROMIUM, *FLAGS, *as_root, f"--user-data-dir={page.parent / 'profile'}", page.as_uri()]
    document = subprocess.run(command, capture_output=True, check=True, timeout=300).stdout.decode()
    return json.loads(html.unescape(re.search(r"<body><pre>(.*)</pre>", document)[1]))


def lift(x, y):
    return x, y, (1 - x * x - y * y) ** 0.5


def test_the_page_draws_what_render_does_and_shows_markup_as_text(stream, tmp_path, record_property):
    seen = visit(write_page(tmp_path, stream))
    assert seen["status"].startswith("light -0.50 0.50 0.71")
    assert (seen["title"], seen["heading"], seen["images"]) == (MARKUP, MARKUP, 0)
    moved = lift(-0.2, 0.7), lift(0.6, -0.3)
    for name, k, directions in ("opened", None, [lift(-0.5, 0.5)]), ("moved", None, moved), ("cut", 2, moved):
        material = codec.decode(stream, k=k)
        drawn = Image.open(io.BytesIO(base64.b64decode(seen[name]))).convert("RGB")
        quality = psnr(np.asarray(drawn) / 255, material.domain.display(material.render(*directions)) / 255)
        record_property(name, quality)
        assert quality > 50


def test_the_page_stands_alone_and_may_be_shrunk(rti_stream, tmp_path):
    text = write_page(tmp_path, rti_stream, "--size", "16", "-k", "3").read_text("utf-8")
    assert "default-src 'none'" in text
    assert "<img" not in text
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])
    assert (data["width"], data["height"], data["k"]) == (16, 12, 3)
