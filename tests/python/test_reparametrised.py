"""Weight norm, spectral norm and pruning are folded as torch computes them, and filled from plain weights."""

import pytest
import torch
from support import convert
from torch import nn
from torch.nn.utils import parametrizations, prune

pytestmark = [
    pytest.mark.usefixtures("here", "one_thread"),
    pytest.mark.filterwarnings("ignore:.*weight_norm"),
]


def pruned(layer, *names):
    for name in names:
        prune.random_unstructured(layer, name, 0.3)
    return layer


def linear():
    return nn.Linear(4, 6)


def convolution():
    return nn.Conv1d(4, 4, 3)


def transposed():
    return nn.ConvTranspose1d(4, 4, 3)


def fillable(norm):
    """A name for each way to make a layer, and to change it."""
    return {
        "linear": (linear, norm),
        "whole": (linear, lambda layer: norm(layer, dim=None)),
        "inputs": (transposed, lambda layer: norm(layer, dim=1)),
        "kernel": (convolution, lambda layer: norm(layer, dim=2)),
        "bias": (linear, lambda layer: norm(layer, "bias", dim=None)),
        "recurrent": (lambda: nn.GRUCell(4, 5), lambda layer: norm(layer, "weight_hh")),
    }


FILLABLE = {
    **{f"hook_{name}": way for name, way in fillable(nn.utils.weight_norm).items()},
    **{f"new_{name}": way for name, way in fillable(parametrizations.weight_norm).items()},
    "pruned": (linear, lambda layer: pruned(layer, "weight", "bias")),
}
ALL = FILLABLE | {
    **{
        f"spectral_{spelling}_{index}": (make, norm)
        for spelling, norm in (("hook", nn.utils.spectral_norm), ("new", parametrizations.spectral_norm))
        for index, make in enumerate((linear, convolution, transposed, lambda: nn.ConvTranspose1d(4, 7, 2)))
    },
    "pruned_direction": (linear, lambda layer: pruned(nn.utils.weight_norm(layer), "weight_v")),
    "pruned_spectral": (linear, lambda layer: pruned(nn.utils.spectral_norm(layer), "weight_orig")),
}


def models(ways):
    torch.manual_seed(0)
    changed = nn.ModuleDict({name: change(make()) for name, (make, change) in ways.items()})
    for parameter in changed.parameters():
        parameter.data *= torch.rand_like(parameter) + 0.5
    return changed, nn.ModuleDict({name: make() for name, (make, _) in ways.items()})


def outputs(model):
    """Hooks on one another's parts take a pass each to catch up."""
    x = torch.linspace(-1, 1, 16).view(4, 4)
    return [{name: layer(x) for name, layer in model.items()} for _ in range(2)][-1]


def assert_fills(target, source):
    torch.save({"state_dict": source.state_dict(), "epoch": 3}, "source.pt")
    torch.save(target.state_dict(), "target.pt")
    convert("source.pt", "out.pt", "--target", "target.pt")
    target.load_state_dict(torch.load("out.pt"))
    torch.testing.assert_close(outputs(target.eval()), outputs(source.eval()))


def test_a_plain_target_gets_the_folded_weights():
    changed, plain = models(ALL)
    for _ in range(10):
        outputs(changed)
    assert_fills(plain, changed)


def test_a_plain_source_fills_the_parts():
    changed, plain = models(FILLABLE)
    plain["hook_linear"].weight.data[2] = 0
    assert_fills(changed, plain)
