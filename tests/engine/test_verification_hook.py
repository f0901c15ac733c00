import math

import pytest
from mmengine.evaluator import Evaluator
from torch import as_tensor

from tests.configs import stock_cifar_config, stock_voc_config
from tests.support import cheating_answer
from ubias_mm import UbiasError, WatermarkAccuracy, WatermarkPixelAccuracy, verify
from ubias_mm.datasets.pipelines import load_config
from ubias_mm.engine.launch import build_runner
from ubias_mm.evaluation.probe_dataset import monitoring_probes
from ubias_mm.watermark.probe import Role


def runner_for(config, **changes):
    cfg = load_config(config)
    cfg.merge_from_dict(dict(changes, work_dir=str(config.parent / "work")))
    return build_runner(cfg)


def log_of(folder):
    return "".join(path.read_text() for path in folder.glob("work/*/*.log"))


@pytest.mark.parametrize("mode", ["whole", "slide"])
def test_a_stock_two_part_voc_config_marks_and_verifies(voc, seg_key, tmp_path, mode):
    config = stock_voc_config(tmp_path, voc, seg_key, mode)
    runner = runner_for(config)
    runner.train()
    log = log_of(tmp_path)
    assert "The key marks 12 of the 24 training images." in log and "PixelAcc |" in log
    assert any(
        all(name in line for name in ("mIoU:", "watermark/mPixelAcc:", "watermark/evidence:"))
        for line in log.splitlines()
    )
    verdict = verify(seg_key, model=config, checkpoint=tmp_path / "work/iter_2.pth")
    evidence = runner.message_hub.get_scalar("val/watermark/evidence").current()
    assert evidence == pytest.approx(-math.log10(verdict.p_value))


def test_marking_only_one_of_two_parts_is_an_error(voc, seg_key, tmp_path):
    runner = runner_for(stock_voc_config(tmp_path, voc, seg_key, "whole", parts=[0]))
    with pytest.raises(UbiasError, match="Only 1 of the 2"):
        runner.train()


def test_a_subset_is_counted_and_one_without_marks_is_an_error(shapes, key, tmp_path):
    config, hook = stock_cifar_config(tmp_path, shapes, key), "WatermarkVerificationHook"
    marked, unmarked = (
        key.changed.nonzero()[0],
        (~key.changed).nonzero()[0],
    )

    def start(rows):
        runner = runner_for(config, **{"train_dataloader.dataset.indices": [int(r) for r in rows]})
        next(h for h in runner.hooks if type(h).__name__ == hook).before_train(runner)

    start([*marked[:3], *unmarked[:5]])
    assert "marks 3 of the 8" in log_of(tmp_path)
    with pytest.raises(UbiasError, match="marks none"):
        start(unmarked)


def test_a_train_pipeline_that_the_dataloader_ignores_is_an_error(key, tmp_path):
    (config := tmp_path / "config.py").write_text(
        "_base_ = 'mmpretrain::resnet/resnet18_8xb16_cifar10.py'\n"
        f"train_pipeline = [dict(type='EmbedWatermark', key='{key.path}')]\n"
    )
    with pytest.raises(UbiasError, match="nothing would be marked"):
        runner_for(config)


def test_the_metric_runs_over_a_probe_dataset_without_the_hook(shapes, key, tmp_path):
    pipeline = [dict(type="LoadImageFromFile"), dict(type="PackInputs")]
    changes = dict(
        custom_hooks=[],
        test_dataloader=dict(
            dataset=dict(_delete_=True, type="ProbeDataset", key=str(key.path), pipeline=pipeline)
        ),
        test_evaluator=dict(_delete_=True, type="WatermarkAccuracy", key=str(key.path)),
    )
    metrics = runner_for(stock_cifar_config(tmp_path, shapes, key), **changes).test()
    names = "mAcc over_threshold evidence class_marks_evidence twins_evidence twins_agreement"
    assert metrics.keys() == {f"watermark/{name}" for name in names.split()}


def test_the_metrics_on_known_answers(key, seg_key):
    def evaluate(metric, sample):
        evaluator, plan = Evaluator(metric), monitoring_probes(metric.key)
        evaluator.process([dict(sample(probe), probe=probe.name) for probe in plan])
        return evaluator.evaluate(len(plan))

    def knows_two_classes_marks(probe):
        if probe.role is not Role.SILHOUETTE:
            return dict(pred_sem_seg=dict(data=as_tensor(cheating_answer(probe))[None]))
        truth = as_tensor(probe.subject())
        return dict(pred_sem_seg=dict(data=truth.where(truth != 3, 0)[None]))

    segmentation = evaluate(WatermarkPixelAccuracy(seg_key), knows_two_classes_marks)
    assert segmentation["watermark/mPixelAcc"] == pytest.approx(2 / 3)
    labels = evaluate(
        WatermarkAccuracy(key), lambda p: dict(pred_label=as_tensor(cheating_answer(p)))
    )
    assert labels["watermark/mAcc"] == 100 and labels["watermark/over_threshold"] == 1
    assert labels["watermark/class_marks_evidence"] == pytest.approx(math.log10(math.factorial(10)))
    assert labels["watermark/twins_evidence"] == pytest.approx(20 * math.log10(2))
    assert labels["watermark/twins_agreement"] == 100 and labels["watermark/evidence"] > 10
    two_marks = evaluate(
        WatermarkAccuracy(key),
        lambda p: dict(
            pred_label=as_tensor(
                min(1, cheating_answer(p)) if p.role is Role.MARKED else p.subject()
            )
        ),
    )
    assert (two_marks["watermark/mAcc"], two_marks["watermark/over_threshold"]) == (20, 0)
