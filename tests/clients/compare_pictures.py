"""Takes pairs of pictures, an original and what creel made of it. Fails unless Pillow sees the same in both."""

import sys

from PIL import Image, ImageChops, ImageOps, ImageStat


def as_seen(path):
    picture = ImageOps.exif_transpose(Image.open(path))
    if picture.mode == "I;16":
        picture = picture.point(lambda value: value / 257)
    picture = picture.convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")


for original, fitted in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
    assert not Image.open(fitted).getexif(), f"{original} kept its Exif data"
    expected, got = as_seen(original), as_seen(fitted)
    assert abs(expected.width / expected.height / (got.width / got.height) - 1) < 0.03, (original, got.size)
    small = (picture.resize((8, 8), Image.Resampling.BOX) for picture in (expected, got))
    difference = max(ImageStat.Stat(ImageChops.difference(*small)).mean)
    assert difference < 10, f"{original} differs by {difference}"
