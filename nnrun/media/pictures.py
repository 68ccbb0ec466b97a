"""Decoding a picture, and fitting it into a model's frame."""

import io
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from nnrun.graph import Recipe
from nnrun.graph.errors import InputError

#: Pillow knows more, but one of the others (EPS) runs an outside program on the file.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")
MODES = {1: "L", 3: "RGB", 4: "RGBA"}


@dataclass(frozen=True)
class Placement:
    """Where a picture lies in the frame that the model sees. Sizes are (width, height), in pixels."""

    original: tuple[int, int]
    frame: tuple[int, int]
    #: The whole picture's size after resizing. A crop makes it larger than the frame, and a letterbox smaller.
    fitted: tuple[int, int]

    @property
    def corner(self) -> tuple[int, int]:
        """Of the fitted picture, which is centred in the frame."""
        return int((self.frame[0] - self.fitted[0]) / 2), int((self.frame[1] - self.fitted[1]) / 2)

    def to_original(self, boxes: np.ndarray) -> np.ndarray:
        """Boxes as x1, y1, x2, y2 in the frame's pixels, moved to the original's and clipped to it."""
        original = self.original * 2
        return np.clip((boxes - self.corner * 2) * original / (self.fitted * 2), 0, original)


def decode(file: BinaryIO) -> Image.Image:
    """The picture, upright."""
    try:
        image = Image.open(file, formats=FORMATS)
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
    except UnidentifiedImageError as error:
        if not file.seek(0, io.SEEK_END):
            raise InputError("The file is empty.") from error
        raise InputError(f"This is not a .npy, a .npz or a picture ({', '.join(FORMATS)}).") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"The picture has over {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels. Shrink it.") from error
    except Exception as error:  # Pillow's decoders raise many kinds
        raise InputError(f"The picture is damaged: {error}.") from error
    return image


def with_channels(image: Image.Image, count: int) -> Image.Image:
    """As 8-bit grey, RGB or RGBA."""
    if image.mode.startswith(("I", "F")):
        levels = np.asarray(image)
        if image.mode == "F" or levels.min() < 0 or levels.max() > 65535:
            raise InputError("The picture has 32-bit samples, whose range is unknown. Scale them and save a .npy.")
        image = Image.fromarray(np.rint(levels / 257).astype(np.uint8))  # Pillow's own conversion clips
    if image.has_transparency_data and count < 4:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == MODES[count] else image.convert(MODES[count])


def place(original: tuple[int, int], frame: tuple[int, int], recipe: Recipe) -> Placement:
    share = 1 if recipe.fit == "letterbox" else recipe.crop_share or 1
    width, height = int(frame[0] / share), int(frame[1] / share)
    if recipe.fit in ("letterbox", "crop"):
        too_wide = original[0] * height > original[1] * width
        if too_wide == (recipe.fit == "crop"):
            width = max(1, original[0] * height // original[1])
        else:
            height = max(1, original[1] * width // original[0])
    return Placement(original, frame, (width, height))


def fitted(image: Image.Image, placement: Placement, recipe: Recipe) -> Image.Image:
    """The frame with the picture in it. Only the part that shows is resized."""
    left, top = (max(0, offset) for offset in placement.corner)
    width, height = map(min, placement.frame, placement.fitted)
    shown = placement.to_original(np.array([left, top, left + width, top + height]))
    image = image.resize((width, height), Image.Resampling[(recipe.resize or "bilinear").upper()], tuple(shown))
    if image.size == placement.frame:
        return image
    color = tuple(map(round, np.broadcast_to(recipe.pad_color or 0, 3)))
    frame = Image.new("RGB", placement.frame, color).convert(image.mode)
    frame.paste(image, (left, top))
    return frame
