import pytest
import torch

from ubias_mm import UbiasError
from ubias_mm.evaluation.suspects.checkpoints import Checkpoint


def weights(value, prefix=""):
    return {f"{prefix}0.{name}": torch.full(shape, value) for name, shape in SHAPES.items()}


SHAPES = dict(weight=(1, 1), bias=(1,))
RIGHT, WRONG = weights(1.0), weights(2.0)


def loaded(content, path, entry=""):
    torch.save(content, path)
    model = torch.nn.Sequential(torch.nn.Linear(1, 1))
    Checkpoint(f"{path}{entry}").load_into(model)
    return [parameter.item() for parameter in model.parameters()]


@pytest.mark.parametrize(
    "content",
    [
        weights(1.0, "module._orig_mod."),
        {name.replace(".", "._orig_mod."): value for name, value in RIGHT.items()},
        dict(epoch=1, model_state_dict=RIGHT, optimizer=dict(state={0: {}})),
        dict(model="resnet", net=RIGHT),
        dict(state_dict=weights(1.0, "model.")),
        dict(state_dict=WRONG, state_dict_ema=RIGHT),
        dict(model=WRONG, model_ema=weights(1.0, "module.") | dict(n_averaged=torch.ones(1))),
        dict(ema=weights(2.0, "online_model.") | weights(1.0, "ema_model.")),
        dict(state_dict=RIGHT, ema_state_dict=weights(2.0, "module.") | dict(steps=torch.ones(1))),
    ],
)
def test_weights_are_found_in_their_wrappers(content, tmp_path):
    assert loaded(content, tmp_path / "c.pth") == [1, 1]


def test_one_of_several_sets_must_be_named(tmp_path):
    content = dict(student=WRONG, teacher=RIGHT)
    content["itself"] = content
    with pytest.raises(UbiasError, match=r"(?s)student.*teacher.*FILE#ENTRY"):
        loaded(content, tmp_path / "c.pth")
    assert loaded(content, tmp_path / "c.pth", "#teacher") == [1, 1]
