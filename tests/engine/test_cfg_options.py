from types import SimpleNamespace

import pytest

from tests.support import quick_fit
from ubias_mm import UbiasError
from ubias_mm.datasets.pipelines import load_config, packaged_config
from ubias_mm.engine.cfg_options import check_options
from ubias_mm.engine.presets import override, pick_variant

DWN, STOCK = "dwn/default_cls.py", "classification/resnet18_cifar10.py"


@pytest.mark.parametrize(
    ("config", "name", "meant"),
    [
        (DWN, "probes.querys", "probes.queries"),
        (DWN, "train_cfg.max_iter", "train_cfg.max_iters"),
        (DWN, "max_iters", "train_cfg.max_iters"),
        (DWN, "markng.rate", "marking.rate"),
        (DWN, "model.hider.fine_scal", "model.hider.fine_scale"),
        (STOCK, "train_dataloader.batchsize", "train_dataloader.batch_size"),
        (STOCK, "randomnes.seed", "randomness.seed"),
        (STOCK, "default_hooks.checkpoint.save_bests", "default_hooks.checkpoint.save_best"),
    ],
)
def test_a_misspelt_name_is_refused_with_the_right_one(config, name, meant):
    with pytest.raises(UbiasError, match=rf"Did you mean {meant}\?"):
        check_options(load_config(packaged_config(config)), {name: 1})


@pytest.mark.parametrize("config", [DWN, STOCK])
def test_settings_that_a_config_leaves_out_may_be_added(config):
    names = (
        "randomness.deterministic default_hooks.checkpoint.save_best train_dataloader.num_workers "
        "train_cfg.val_begin optim_wrapper.clip_grad.max_norm optim_wrapper.accumulative_counts "
        "optim_wrapper.paramwise_cfg.norm_decay_mult optim_wrapper.optimizer.weight_decay "
        "find_unused_parameters load_from"
    )
    check_options(load_config(packaged_config(config)), dict.fromkeys(names.split(), 1))


def test_fit_checks_the_model_against_the_variant_that_it_picks(shapes, tmp_path):
    with pytest.raises(UbiasError, match=r"Did you mean model\.num_marks"):
        quick_fit(shapes, tmp_path / "key", cfg_options={"model.num_mark": 12})


@pytest.mark.parametrize(
    ("config", "photos", "grey", "variant"),
    [
        ("default_cls", False, False, "default_cls"),
        ("default_cls", False, True, "default_cls_grey"),
        ("default_cls", True, False, "default_cls_photos"),
        ("default_cls", True, True, "tiles_cls_photos"),
        ("default_seg", True, False, "default_seg_photos"),
        ("default_cls_grey", True, False, "default_cls_grey"),
    ],
)
def test_a_preset_goes_on_to_its_variant_and_keeps_every_change(config, photos, grey, variant):
    cfg = load_config(packaged_config(f"dwn/{config}.py"))
    override(cfg, {"train_cfg.max_iters": 1500})  # What default_cls.py has anyway.
    cfg.optim_wrapper.type = "CpuAmpOptimWrapper"
    picked = pick_variant(cfg, SimpleNamespace(photos=photos, grey=grey))
    assert picked.model == load_config(packaged_config(f"dwn/{variant}.py")).model
    assert (picked.train_cfg.max_iters, picked.optim_wrapper.type) == (1500, "CpuAmpOptimWrapper")
