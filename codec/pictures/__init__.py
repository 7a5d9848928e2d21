"""Between pictures as people have them and the plain arrays that models see."""

from codec.pictures.folders import find_pictures
from codec.pictures.presenting import present
from codec.pictures.reading import Picture, read_picture

__all__ = ["Picture", "find_pictures", "present", "read_picture"]
