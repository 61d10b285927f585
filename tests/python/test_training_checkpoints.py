"""Checkpoints laid out as training frameworks save them, with the state of real optimizers."""

import argparse
import copy
import random

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from support import convert


def trained():
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    optimizer = torch.optim.AdamW(model.parameters())
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=9)
    loss = model(torch.randn(5, 3)).square().mean()
    loss.backward()
    optimizer.step()
    return model, optimizer.state_dict(), scheduler.state_dict(), loss.detach()


def layouts():
    model, optimizer, scheduler, loss = trained()
    weights, average = model.state_dict(), copy.deepcopy(model.state_dict())
    generators = {"python": random.getstate(), "numpy": np.random.get_state(), "cpu": torch.get_rng_state()}
    return {
        "lightning": {
            "state_dict": weights,
            "loops": {"fit_loop": {"_results": {"items": {"loss": {"value": loss}}}}},
            "callbacks": {"ModelCheckpoint{'monitor': 'val/loss'}": {"best_k_models": {"a/b.ckpt": loss}}},
            "optimizer_states": [optimizer],
            "lr_schedulers": [scheduler],
            "hyper_parameters": {"class_weights": torch.ones(4)},
        },
        "timm": {
            "state_dict": weights,
            "optimizer": optimizer,
            "args": argparse.Namespace(mean=np.ones(3)),
            "amp_scaler": {"scale": torch.tensor(2.0)},
            "state_dict_ema": average,
            "metric": loss,
        },
        "fairseq": {
            "model": weights,
            "criterion": torch.nn.CrossEntropyLoss(torch.ones(4)).state_dict(),
            "optimizer_history": [{"lr_scheduler_state": {"best": loss}}],
            "extra_state": {"metrics": {"default": [(10, "loss", {"val": loss})]}, "ema": average},
            "last_optimizer_state": optimizer,
        },
        "detectron2": {
            "model": weights,
            "trainer": {"hooks": {"LRScheduler": scheduler}, "_trainer": {"optimizer": optimizer}},
        },
        "mmengine": {
            "state_dict": weights,
            "message_hub": {"log_scalars": {"train/loss": np.ones(9)}},
            "optimizer": optimizer,
            "param_schedulers": [scheduler],
            "ema_state_dict": average,
        },
        "a script": {
            "model_state_dict": weights,
            "optimizer_state_dict": optimizer,
            "train_losses": [loss, loss],
            "best_val_acc": torch.tensor(0.9),
            "epoch": torch.tensor(3),
            "rng_states": generators,
            "classes": np.array(["cat", "dog"]),
            "swa_model": torch.optim.swa_utils.AveragedModel(model).state_dict(),
            "model": model,
        },
    }


@pytest.mark.parametrize("name", ["lightning", "timm", "fairseq", "detectron2", "mmengine", "a script"])
def test_training_state_stays_behind_but_a_second_network_does_not(name, tmp_path):
    checkpoint, job = layouts()[name], [tmp_path / "a.pth", tmp_path / "out.safetensors"]
    torch.save(checkpoint, job[0])
    root = convert(*job)["root"]
    assert load_file(job[1]).keys() == checkpoint[root].keys()

    torch.save(checkpoint | {"loss": torch.nn.Linear(4, 2).state_dict()}, job[0])
    (problem,) = convert(*job, status=1)["problems"]
    assert problem["kind"] == "outside_root" and "loss/weight" in problem["message"]
    convert(*job, "--root", root)


def test_a_flax_train_state_needs_no_flag(tmp_path):
    import flax.linen as nn
    import jax
    import optax
    from flax import serialization
    from flax.training import train_state

    class State(train_state.TrainState):
        ema_params: dict
        dropout_rng: jax.Array

    params = nn.Dense(2).init(jax.random.PRNGKey(0), np.ones(3))["params"]
    state = State.create(
        apply_fn=None,
        params=params,
        tx=optax.adamw(0.1),
        ema_params=params,
        dropout_rng=jax.random.PRNGKey(1),
    )
    (tmp_path / "state.msgpack").write_bytes(serialization.to_bytes(state.apply_gradients(grads=params)))
    assert not convert(tmp_path / "state.msgpack", tmp_path / "out.safetensors")["warnings"]
    assert load_file(tmp_path / "out.safetensors").keys() == {"kernel", "bias"}


@pytest.mark.parametrize(("saved", "kind"), [("tied.pth", "untied"), ("headless.safetensors", "unused")])
def test_a_head_saved_as_a_copy_must_equal_its_embedding(saved, kind, tmp_path):
    table = torch.randn(9, 4)
    torch.save({"embed.weight": table, "lm_head.weight": table}, tmp_path / "tied.pth")
    save_file({"embed.weight": table}, tmp_path / "headless.safetensors")
    job = [
        tmp_path / "a.safetensors",
        tmp_path / "out.pth",
        "--target",
        tmp_path / saved,
        "--dtype",
        "bfloat16",
    ]
    save_file({"embed.weight": table, "lm_head.weight": table.clone()}, job[0])
    assert not convert(*job)["warnings"]

    job[1].unlink()
    save_file({"embed.weight": table, "lm_head.weight": table + 1}, job[0])
    assert [problem["kind"] for problem in convert(*job, status=1)["problems"]] == [kind]
    assert not job[1].exists()
