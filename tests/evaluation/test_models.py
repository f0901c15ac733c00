import argparse
import json

import numpy as np
import onnx
import pytest
import timm
import torch
import transformers
from mmengine.logging import HistoryBuffer

from tests.server import serve
from tests.support import ROOT, Simulated, cheating_answer
from ubias_mm import Endpoint, UbiasError, probes, verify
from ubias_mm.datasets.images import ImageFile
from ubias_mm.datasets.pipelines import load_config
from ubias_mm.engine.launch import build_runner
from ubias_mm.evaluation.answers import probabilities
from ubias_mm.evaluation.probes import plan_probes
from ubias_mm.evaluation.suspects import Preprocessing, open_model

CONFIG = ROOT / "configs/classification/small-cnn_cifar10.py"
MEAN, STD = np.array([125.3, 123.0, 113.9]) / 255, np.array([63.0, 62.1, 66.7]) / 255


def normalised(image, mean=MEAN, std=STD):
    return torch.tensor((image / 255 - mean) / std).float().permute(2, 0, 1)[None]


def export(network, path, shape=(1, 3, 32, 32)):
    torch.onnx.export(
        network.eval(), (torch.zeros(shape),), path, external_data=False, verbose=False
    )
    return path


def assert_scores(suspect, probe, expected):
    (answer,) = suspect.answers([probe])
    np.testing.assert_allclose(answer.scores.values, expected[0].detach(), atol=1e-4, rtol=1e-3)


def counts(verdict):
    return verdict.verdict, verdict.audit.findings["class_marks"].shares.tolist()


@pytest.fixture(scope="module")
def trained(marked_shapes, tmp_path_factory):
    cfg, folder = load_config(CONFIG), tmp_path_factory.mktemp("trained")
    cfg.merge_from_dict({"work_dir": str(folder), "train_dataloader.batch_size": 12})
    for loader in (cfg.train_dataloader, cfg.val_dataloader):
        loader.dataset.data_root = str(marked_shapes)
    cfg.randomness.seed = 0
    cfg.train_cfg.update(max_epochs=40, val_interval=40)  # Enough for its class order to show.
    cfg.default_hooks.checkpoint.interval = 40
    network = build_runner(cfg).train().eval()
    return network, folder / "epoch_40.pth", export(network, folder / "model.onnx")


def test_one_model_gives_one_verdict_through_every_interface(key, trained, tmp_path):
    network, checkpoint, onnx_file = trained

    def label(image):
        return int(network(normalised(image)).argmax())

    rows = [f"{p.name},{label(ImageFile.read(p).pixels)}" for p in probes(tmp_path / "probes", key)]
    (tmp_path / "answers.csv").write_text("\n".join(["file,label", *rows]))
    with serve(lambda image: dict(label=label(image))) as server:
        verdicts = [
            verify(key, model=CONFIG, checkpoint=checkpoint),
            verify(key, model=onnx_file, mean=list(MEAN), std=list(STD)),
            verify(key, model=Endpoint(server.url, max_rate=1e6, journal=tmp_path / "journal")),
            verify(key, answers=tmp_path / "answers.csv"),
            verify(key, model=lambda image: network(normalised(image))),
        ]
    assert (verdicts[0].audit.findings["class_marks"].shares.sum(axis=0) > 0).sum() > 3
    for verdict in verdicts:
        assert counts(verdict) == counts(verdicts[0])
    assert [verdict.answers for verdict in verdicts] == ["scores"] * 2 + ["labels"] * 2 + ["scores"]
    assert verdicts[2].evidence == verdicts[3].evidence
    for name, kind in verdicts[0].evidence.items():
        for scored in (verdicts[1], verdicts[4]):
            assert scored.evidence[name] == pytest.approx(kind, rel=0.1)


def test_a_checkpoint_and_its_export_give_the_same_probabilities(key, trained):
    network, checkpoint, onnx_file = trained
    asked = plan_probes(key)[:5]
    expected = torch.cat([network(normalised(p.image())) for p in asked]).softmax(1).detach()
    for suspect in (
        open_model(CONFIG, checkpoint, key, Preprocessing()),
        open_model(onnx_file, None, key, Preprocessing(mean=list(MEAN), std=list(STD))),
    ):
        found = probabilities(list(suspect.answers(asked)))
        np.testing.assert_allclose([scores.values for scores in found], expected, atol=1e-4)


def test_onnx_metadata_states_the_preprocessing_and_a_wrong_one_is_inconclusive(
    key, trained, tmp_path
):
    model = onnx.load(trained[2])
    onnx.helper.set_model_props(model, dict(mean=json.dumps(list(MEAN)), std=json.dumps(list(STD))))
    onnx.save(model, tmp_path / "stated.onnx")
    stated = verify(key, model=tmp_path / "stated.onnx")
    assert counts(stated) == counts(verify(key, model=CONFIG, checkpoint=trained[1]))
    wrong = verify(key, model=tmp_path / "stated.onnx", mean=[0], std=[1 / 255])
    assert wrong.verdict == "inconclusive" and "preprocessing" in wrong.reason


def test_an_onnx_segmenter_with_its_own_input_size(seg_key, tmp_path):
    torch.manual_seed(0)
    path = export(torch.nn.Conv2d(3, 21, 4, 4), tmp_path / "seg.onnx", (1, 3, 32, 32))
    suspect = open_model(path, None, seg_key, Preprocessing())
    (answer,) = suspect.answers(plan_probes(seg_key)[:1])
    assert answer.label.shape == (8, 8) and len(suspect.classes) == 21


class Hostile:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("model", [CONFIG, "timm:resnet18"])
def test_a_hostile_pickle_is_refused(key, tmp_path, model, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    for payload in (Hostile(eval, (code,)), Hostile(getattr, (HistoryBuffer, "__init__"))):
        torch.save(dict(state_dict={}, meta=payload), tmp_path / "hostile.pth")
        with pytest.raises(UbiasError, match=r"hostile\.pth: refused"):
            verify(key, model=model, checkpoint=tmp_path / "hostile.pth")
    assert not (tmp_path / "ran").exists()


def test_weights_that_do_not_fill_the_model_are_refused(key, tmp_path):
    torch.save({"other.weight": torch.zeros(1)}, tmp_path / "other.pth")
    with pytest.raises(UbiasError, match="lacks weights"):
        verify(key, model=CONFIG, checkpoint=tmp_path / "other.pth")


def test_timm_from_a_checkpoint_and_from_a_folder(key, tmp_path):
    network = timm.create_model("test_resnet", num_classes=10).eval()
    flags = argparse.Namespace(img_size=32, mean=[0.4], std=[0.2], crop_pct=1.0)
    torch.save(dict(state_dict=network.state_dict(), args=flags), tmp_path / "last.pth.tar")
    network.pretrained_cfg |= dict(
        input_size=(3, 32, 32), crop_pct=1, mean=[0.4] * 3, std=[0.2] * 3
    )
    settings = dict(label_names=key.classes)
    timm.models._hub.save_for_hf(network, tmp_path / "folder", settings, safe_serialization=True)
    probe = plan_probes(key)[0]
    for model, checkpoint in (
        ("test_resnet", tmp_path / "last.pth.tar"),
        (tmp_path / "folder", None),
    ):
        suspect = open_model(model, checkpoint, key, Preprocessing())
        assert_scores(suspect, probe, network(normalised(probe.image(), 0.4, 0.2)))
    assert suspect.classes == key.classes


def test_a_hugging_face_folder(key, tmp_path):
    sizes = dict(embedding_size=8, hidden_sizes=[8], depths=[1])
    config = transformers.ResNetConfig(**sizes, id2label=dict(enumerate(key.classes)))
    network = transformers.ResNetForImageClassification(config).eval()
    network.save_pretrained(tmp_path)
    processor = transformers.ViTImageProcessor(size=dict(height=32, width=32))
    processor.save_pretrained(tmp_path)
    probe = plan_probes(key)[0]
    for given, mean in ((Preprocessing(), 0.5), (Preprocessing(size=[32], mean=[0.1]), 0.1)):
        suspect = open_model(tmp_path, None, key, given)
        assert_scores(suspect, probe, network(normalised(probe.image(), mean, 0.5)).logits)
    assert verify(key, model=f"hf:{tmp_path}").class_matching == "by name"


def test_a_hub_models_revision_and_weights_are_recorded(key, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    repository, identities = tmp_path / "models--someone--net", []
    (repository / "refs").mkdir(parents=True)
    for commit in ("a" * 40, "b" * 40):
        network = timm.create_model("test_resnet", num_classes=10)
        folder = repository / "snapshots" / commit
        timm.models._hub.save_for_hf(network, folder, safe_serialization=True)
        (repository / "refs/main").write_text(commit)
        identities.append(open_model("timm:someone/net", None, key, Preprocessing()).identity)
        assert identities[-1]["revision"] == commit
    assert identities[0]["weights SHA-256"] != identities[1]["weights SHA-256"]


def test_a_function_in_a_file_and_one_that_fails(key, tmp_path):
    (tmp_path / "suspect.py").write_text("def three(image): return 3\ndef bad(image): return 0.5\n")
    assert verify(key, model=f"{tmp_path}/suspect.py:three").p_value == 1
    with pytest.raises(UbiasError, match="neither labels nor a score"):
        verify(key, model=f"{tmp_path}/suspect.py:bad")


def test_flags_that_would_be_ignored_are_refused(key):
    with pytest.raises(UbiasError, match="prepares its own input"):
        verify(key, model=Simulated(cheating_answer), size=224)
