"""Between pictures as people have them and the plain arrays that models see."""
