"""One self-contained HTML page that relights a material."""

import base64
import html
import json
import zlib
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
from PIL import Image

from codec_material import knots, shader
from codec_material.domain import GAMMA
from codec_material.material import Material
from codec_material.network import ANCHOR_REACH, ANCHORS, GLOSSES, Network


def page(material: Material, title: str, shrink: int = 1) -> str:
    """`shrink` averages squares of that many texels a side."""
    network, domain = material.network, material.domain
    present = material.latents[: max(material.k, 1)]
    maps = np.stack([np.asarray(Image.fromarray(latent).reduce(shrink)) for latent in present])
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
            "knots": _describe_knots(network),
            "usesView": bool(network.architecture.uses_view),
            "anchors": ANCHORS.tolist(),
            "glosses": GLOSSES.tolist(),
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


def _describe_knots(network: Network) -> dict[str, Any] | None:
    if not network.knots:
        return None
    return {
        **network.knots.kernel._asdict(),
        "constant": knots.CONSTANT,
        "glare_angle": knots.GLARE_ANGLE,
        "own_reach": knots.OWN_REACH,
        "lights": network.knots.lights.tolist(),
        "noises": network.knots.noises.tolist(),
        "precision": _pack(np.pad(network.knots.precision, [(0, 0), (0, 1)]), "<f8"),  # as a layer, with no bias
    }


def _pack(array: np.ndarray, dtype: str) -> str:
    """Whole numbers, not planes of bytes: a map or a layer has few distinct values, which deflate finds again."""
    return base64.b64encode(zlib.compress(array.astype(dtype).tobytes())).decode()
