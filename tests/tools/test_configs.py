import pytest
import torch
from mmengine.dataset import pseudo_collate
from mmengine.optim import build_optim_wrapper
from mmengine.registry import DATASETS, MODELS, DefaultScope

from tests.support import ROOT, quick_fit
from ubias_mm.datasets.pipelines import EMBED_TRANSFORMS, load_config
from ubias_mm.evaluation.suspects.mm_model import skip_downloads

SUSPECTS = [
    path
    for folder in ("classification", "segmentation", "paper")
    for path in sorted(ROOT.glob(f"configs/{folder}/*.py"))
]


@pytest.mark.parametrize("path", SUSPECTS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_suspect_config_takes_a_training_step(request, path):
    cfg = load_config(path)
    is_seg, data = cfg.default_scope == "mmseg", cfg.train_dataloader.dataset
    data.data_root = str(request.getfixturevalue("voc" if is_seg else "shapes"))
    if is_seg:
        data.ann_file = "ImageSets/Segmentation/train.txt"
    embeds = [step for step in data.pipeline if step["type"].endswith(EMBED_TRANSFORMS)]
    assert len(embeds) == len(cfg.get("custom_hooks", [])) == path.stem.endswith("_marked")
    for step in embeds:
        step["key"] = str(request.getfixturevalue("seg_key" if is_seg else "key").path)
    skip_downloads(cfg.model)
    if cfg.get("data_preprocessor"):
        cfg.model.setdefault("data_preprocessor", cfg.data_preprocessor)
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        model, dataset = MODELS.build(cfg.model), DATASETS.build(data)
        optimiser = build_optim_wrapper(model, cfg.optim_wrapper)
        DATASETS.build({**data, "pipeline": cfg.test_dataloader.dataset.pipeline})[0]
    batch = pseudo_collate([dataset[0], dataset[3]])
    if is_seg:
        for sample in batch["data_samples"]:
            sample.gt_sem_seg.data.clamp_(max=1)  # One config is binary.
    first = next(model.parameters())
    before = first.detach().clone()
    assert torch.isfinite(model.train().train_step(batch, optimiser)["loss"])
    assert not torch.equal(first, before)


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/dwn/*.py")), ids=lambda path: path.stem)
def test_every_dwn_config_writes_a_key(request, digits, tmp_path, path):
    data = request.getfixturevalue("voc" if "_seg" in path.stem else "shapes")
    sets = digits if load_config(path).auxiliary.sets else None
    key = quick_fit(data, tmp_path / "key", config=path, auxiliary=sets, pretrained="none")
    assert key.num_changed == len(key.index) // 2
