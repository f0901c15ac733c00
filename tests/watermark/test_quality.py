import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from tests.support import picture
from ubias_mm.watermark.quality import psnr, ssim


@pytest.mark.parametrize("shape", [(8, 8), (32, 32), (262, 40), (263, 9), (600, 75)])
@pytest.mark.parametrize("flat", [False, True])
def test_measures_agree_with_scikit_image(shape, flat):
    original = np.full((*shape, 3), 240, np.uint8) if flat else picture(0, shape)
    noise = np.random.default_rng(1).normal(0, 4, original.shape)
    marked = (original + noise).clip(0, 255).astype(np.uint8)
    expected = structural_similarity(original, marked, channel_axis=2)
    assert ssim(original, marked) == pytest.approx(expected, abs=1e-4)
    assert psnr(original, marked) == pytest.approx(peak_signal_noise_ratio(original, marked))
