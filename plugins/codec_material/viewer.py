"""One self-contained HTML page that relights a material."""

import base64
import html
import json
import zlib
from importlib.resources import files
from string import Template

import numpy as np
from PIL import Image

from codec_material import shader
from codec_material.domain import GAMMA
from codec_material.material import Material
from codec_material.network import ANCHOR_REACH, ANCHORS


def page(material: Material, title: str, shrink: int = 1) -> str:
    """`shrink` averages squares of that many texels a side."""
    network, domain = material.network, material.domain
    maps = np.stack([Image.fromarray(latent).reduce(shrink) for latent in material.latents[: max(material.k, 1)]])
    with np.errstate(all="ignore"):
        source, texture = shader.generate(network)
        directional = [name for name in network.layers if name.startswith(("direction", "basis", "steer"))]
        data = {
            "width": maps.shape[2],
            "height": maps.shape[1],
            "k": material.k,
            "shader": source,
            "latents": _pack(maps, "<f2"),
            "weights": _pack(texture, "<f4"),
            "weightsWidth": shader.TEXTURE_WIDTH,
            "layers": {name: _pack(network.layers[name], "<f4") for name in directional},
            "usesView": bool(network.architecture.uses_view),
            "anchors": ANCHORS.tolist(),
            "reach": ANCHOR_REACH,
            "tone": [domain.ceiling, domain.span, domain.knee / domain.white, 1 / GAMMA]
            if domain.hdr
            else [domain.ceiling, 0, domain.peak / domain.white, 1],
        }
    resources = files(__package__)
    return Template(resources.joinpath("viewer.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        data=json.dumps(data).replace("<", "\\u003c"),
        script=resources.joinpath("viewer.js").read_text("utf-8"),
    )


def _pack(array: np.ndarray, dtype: str) -> str:
    """Whole numbers, not planes of bytes: a map or a layer has few distinct values, which deflate finds again."""
    return base64.b64encode(zlib.compress(array.astype(dtype).tobytes())).decode()
