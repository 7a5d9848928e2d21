"""The picture models `image` and `cae`. Importing this package teaches Pillow to open and save .shc files."""

from codec_image.pillow import register

register()
