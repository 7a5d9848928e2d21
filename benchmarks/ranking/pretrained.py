"""Stable Diffusion's VAE, ranked, pruned, saved and reloaded: `python -m benchmarks.ranking.pretrained`.

It downloads 335 MB of weights. PSNR is on crops of scikit-image's photographs, which are also those that are ranked.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import skimage.data
import torch
from diffusers import AutoencoderKL
from safetensors.torch import load_file, save_file
from torch import Tensor

import codec
from benchmarks.tables import print_table, rounded

RESULTS = Path(__file__).with_name("results")
SIDE, KEPT = 64, 2
RELOAD = """
import sys, torch
from diffusers import AutoencoderKL
from safetensors.torch import load_file, save_file

sys.modules["codec"] = None
vae = AutoencoderKL.from_pretrained(sys.argv[1], low_cpu_mem_usage=False).requires_grad_(False)
latents = vae.encode(load_file(sys.argv[2])["pictures"]).latent_dist.mode()
save_file({"pictures": vae.decode(latents).sample.contiguous()}, sys.argv[2])
"""


def decibels(error: float) -> float:
    """For colours from -1 to 1."""
    return 10 * math.log10(4 / error)


def reloaded(vae: AutoencoderKL, pictures: Tensor) -> Tensor:
    """What a process without this package makes of the pictures with the saved model."""
    with tempfile.TemporaryDirectory() as folder:
        vae.save_pretrained(folder)
        save_file({"pictures": pictures.contiguous()}, path := Path(folder, "pictures"))
        subprocess.run([sys.executable, "-c", RELOAD, folder, path], check=True)
        return load_file(path)["pictures"].clone()


@torch.no_grad()
def trial(vae: AutoencoderKL, pictures: Tensor, **options: Any) -> dict[str, Any]:
    latents = vae.encode(pictures).latent_dist.mode()
    ranking = codec.rank(vae.decode, latents, pictures, estimator="exact", progress=False, **options)
    with warnings.catch_warnings(record=True, category=codec.CodecWarning, action="always") as caught:
        _, decode = codec.prune(vae.encode, vae.decode, ranking, k=KEPT)
    bottleneck, kept = ranking.bottleneck, ranking.kept(KEPT)
    rotation = torch.eye(4) if bottleneck.rotation is None else torch.tensor(bottleneck.rotation).float()
    rotated = torch.einsum("ij,njyx->niyx", rotation, latents)
    masked = torch.tensor(bottleneck.baseline).float().expand_as(latents).clone()
    masked[:, kept] = rotated[:, kept]
    wanted = vae.decode(torch.einsum("ji,njyx->niyx", rotation, masked)).sample
    difference = reloaded(decode.__self__, pictures) - wanted
    return {
        "dB with 1 to 4": [decibels(error) for error in ranking.errors[1:]],
        "k for 95%": ranking.k_for(0.95),
        "k by cumulative": int(np.searchsorted(ranking.cumulative, 0.95)),
        "hook": any(each.category is codec.CodecWarning for each in caught),
        "largest difference": (decode(rotated[:, kept]).sample - wanted).abs().max().item(),
        "the same, reloaded": difference.abs().max().item(),
        "dB of that": decibels(difference.square().mean().item()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="stabilityai/sd-vae-ft-mse", help="a name on the hub, or a folder")
    vae = AutoencoderKL.from_pretrained(parser.parse_args().model, low_cpu_mem_usage=False)
    photographs = [getattr(skimage.data, name)() for name in ("astronaut", "chelsea", "coffee", "rocket")]
    crops = np.stack([each[100 : 100 + 2 * SIDE : 2, 160 : 160 + 2 * SIDE : 2] for each in photographs])
    pictures = torch.tensor(crops).permute(0, 3, 1, 2) / 127.5 - 1
    ways = {
        "baseline 0": {},
        "neutral": {"baseline": "neutral"},
        "neutral, rotated": {"baseline": "neutral", "rotate": True},
    }
    results = rounded({name: trial(vae, pictures, **options) for name, options in ways.items()})
    print_table(f"pruned to {KEPT}", results)
    (RESULTS / "pretrained.json").write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
