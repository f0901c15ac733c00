import io

import numpy as np
from PIL import Image

from tests.support import picture
from ubias_mm.datasets.images import sketch_file
from ubias_mm.watermark.sketches import Gallery, sketch, stack


def test_a_resized_and_resaved_picture_matches_its_own_original_only():
    photos = [Image.fromarray(picture(seed)).resize((640, 480)) for seed in range(6)]
    gallery = Gallery(stack([sketch(np.asarray(photo)) for photo in photos]))
    assert not gallery.repeated().any()
    for size in ((640, 480), (333, 250), (64, 64)):
        photos[4].resize(size).save(buffer := io.BytesIO(), "JPEG", quality=70)
        assert gallery.matches(stack([sketch_file(buffer.getvalue(), "")])).tolist() == [[0, 4]]


def test_one_outline_with_another_pattern_is_another_picture():
    shirts = np.zeros((20, 28, 28, 3), np.uint8)
    for seed, shirt in enumerate(shirts):
        pattern = picture(seed, (20, 16))[..., :1].astype(float)
        shirt[4:24, 6:22] = (170 + pattern - pattern.mean()).clip(0, 255)
    assert not Gallery(stack(list(map(sketch, shirts)))).repeated().any()
