"""Fits a decoder and latent maps to one material."""

from codec_material.fitting.stages import Fitted, fit

__all__ = ["Fitted", "fit"]
