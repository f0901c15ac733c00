import io
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from tests.support import picture
from ubias_mm.datasets import png
from ubias_mm.datasets.images import ImageFile
from ubias_mm.datasets.jpeg import jpeg_settings
from ubias_mm.datasets.reencode import encode_like, is_lossy, obstacle

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def exif(orientation):
    tags = Image.Exif()
    tags.update({274: orientation, 315: "The owner"})
    return tags.tobytes()


def text_chunk():
    chunk = PngImagePlugin.PngInfo()
    chunk.add_text("Title", "A picture")
    return chunk


def image_file(format_name, mode, **options):
    pixels = picture(0, (40, 56))
    image = Image.fromarray(pixels).convert("RGB" if mode == "I;16" else mode)
    if mode == "I;16":
        image = Image.fromarray(pixels[..., 0].astype(np.uint16) << 8 | pixels[..., 1])
    if mode.endswith("A"):
        image.putalpha(Image.fromarray(picture(1, (40, 56))[..., 0]))
    image.save(buffer := io.BytesIO(), format_name, **options)
    return ImageFile.decode(buffer.getvalue(), "test")


@pytest.mark.parametrize(
    ("format_name", "mode", "options"),
    [
        ("JPEG", "RGB", dict(quality=93, subsampling=1, icc_profile=PROFILE, comment="hello")),
        ("JPEG", "RGB", dict(quality=95, progressive=True, dpi=(300, 300))),
        ("JPEG", "L", dict(quality=95, optimize=True)),
        ("JPEG", "RGB", dict(quality=95, restart_marker_blocks=3)),
        ("JPEG", "CMYK", dict(quality=95, progressive=True)),
        *[("JPEG", "RGB", dict(quality=95, exif=exif(turn))) for turn in range(2, 9)],
        ("PNG", "RGB", dict(pnginfo=text_chunk(), icc_profile=PROFILE, compress_level=1)),
        *[("PNG", mode, {}) for mode in ("RGBA", "L", "LA", "I;16")],
        ("WEBP", "RGBA", dict(lossless=True, exif=exif(1))),
        ("WEBP", "RGB", dict(quality=90)),
        ("BMP", "RGB", {}),
        ("TIFF", "RGB", dict(compression="tiff_lzw")),
        ("TIFF", "I;16", {}),
    ],
)
def test_a_rewritten_file_keeps_all_but_its_pixels(format_name, mode, options):
    file = image_file(format_name, mode, **options)
    assert obstacle(file) is None
    wanted = file.pixels.copy()
    wanted[:16, :24] //= 2
    content = encode_like(file, wanted)
    new = ImageFile.decode(content, "test")

    for attribute in ("format", "mode", "size", "info"):
        assert getattr(new.stored, attribute) == getattr(file.stored, attribute)
    assert jpeg_settings(new.stored) == jpeg_settings(file.stored)
    if mode.endswith("A"):
        assert new.stored.getchannel("A").tobytes() == file.stored.getchannel("A").tobytes()
    as_trainers_see_it = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
    assert np.abs(as_trainers_see_it - wanted.astype(int)).mean() <= (3 if is_lossy(file) else 0)


@pytest.mark.parametrize("level", [1, 6, 9])
def test_unchanged_pixels_give_the_same_png(level):
    file = image_file("PNG", "RGB", compress_level=level)
    assert encode_like(file, file.pixels) == file.content


def test_files_that_marking_would_damage_are_recognised():
    deep = cv2.imencode(".tiff", picture(0).astype(np.uint16) * 257)[1].tobytes()
    files = [image_file("PNG", "P"), image_file("JPEG", "RGB", keep_rgb=True)]
    assert all(obstacle(file) for file in [*files, ImageFile.decode(deep, "test")])


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("interlaced", [0, 1])
def test_deep_and_interlaced_pngs_keep_their_layout_and_low_bytes(channels, dtype, interlaced):
    old = np.random.default_rng(0).integers(
        np.iinfo(dtype).max, size=(19, 21, channels), dtype=dtype
    )
    content = cv2.imencode(".png", old)[1].tobytes()
    file = ImageFile.decode(content, "test")
    if interlaced:
        header = content[12:28] + b"\1"
        content = content[:12] + header + zlib.crc32(header).to_bytes(4, "big") + content[33:]
        start, end = png._data_span(content)
        samples = old[..., [2, 1, 0, 3][:channels]]
        content = content[:start] + png._data_chunk(samples, True, 6) + content[end:]
        file = ImageFile.decode(content, "test")
    assert np.array_equal(cv2.imdecode(np.frombuffer(content, np.uint8), -1), old)
    assert obstacle(file) is None
    new = encode_like(file, 255 - file.pixels)
    expected = old.copy()
    expected[..., :3] ^= 0xFF00 if dtype == np.uint16 else 0xFF
    assert new[:33] == content[:33]
    assert np.array_equal(cv2.imdecode(np.frombuffer(new, np.uint8), -1), expected)


def test_cmyk_stored_as_ycck_keeps_its_colours():
    plain = image_file("JPEG", "CMYK", quality=98)
    at = plain.content.index(b"Adobe") + 11
    file = ImageFile.decode(plain.content[:at] + b"\2" + plain.content[at + 1 :], "test")
    new = ImageFile.decode(encode_like(file, plain.pixels), "test")
    assert new.stored.info["adobe_transform"] == 2
    assert np.abs(new.pixels - plain.pixels.astype(int)).mean() < 2


def test_what_follows_a_jpegs_picture_is_kept():
    preview = Image.fromarray(picture(5))
    file = image_file("MPO", "RGB", quality=95, save_all=True, append_images=[preview])
    file = ImageFile.decode(file.content + b"a motion photo's video", "test")
    assert obstacle(file) is None
    new = ImageFile.decode(encode_like(file, file.pixels // 4), "test")
    assert len(new.content) < len(file.content) and new.content.endswith(b"photo's video")
    for image in (file.stored, new.stored):
        image.seek(1)
    assert new.stored.tobytes() == file.stored.tobytes()
