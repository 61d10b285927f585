"""Tiny models of several libraries behind one interface, for the benchmark of `match`."""

import json
import math
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

GOLDEN = Path(__file__).resolve().parents[1] / "data" / "golden"


def images(size, batch=2):
    return torch.randn(batch, 3, size, size, generator=torch.Generator().manual_seed(5))


def tokens():
    return torch.randint(3, 50, (2, 7), generator=torch.Generator().manual_seed(5))


def vectors(width):
    return torch.randn(2, 7, width, generator=torch.Generator().manual_seed(5))


def trained(value, fan_in, random):
    """Random values in place of every initial one, so that no two tensors can be swapped unseen."""
    noise = random.standard_normal(value.shape).astype(np.float32)
    if (value == 1).all():
        return 1 + 0.2 * noise.clip(-3, 3)
    return noise / math.sqrt(fan_in) if value.squeeze().ndim > 1 else 0.3 * noise


def save_shapes(state, path):
    """As the JSON of `inspect`."""
    tensors = [
        {"key": key, "dtype": str(value.dtype).removeprefix("torch."), "shape": list(value.shape)}
        for key, value in state.items()
    ]
    path.write_text(json.dumps({"format": "pytorch", "root": "/", "tensors": tensors}))
    return path


class Torch:
    """Stored as `torch.save` does, in the model's order, or as safetensors, which sorts the keys."""

    layout = "pytorch"

    def __init__(self, module, run, suffix=".pt"):
        self.module, self.forward, self.suffix = module.eval(), run, suffix

    def randomise(self, random):
        for key, value in self.module.state_dict(keep_vars=True).items():
            if isinstance(value, torch.nn.Parameter) or "running_" in key:
                fan_in = value[0].numel() if value.ndim > 1 else 1
                value.data.copy_(
                    torch.from_numpy(np.asarray(trained(value.detach().numpy(), fan_in, random)))
                )

    def arrays(self):
        return {key: value.numpy().copy() for key, value in self.module.state_dict().items()}

    def save(self, stem):
        path = stem.with_suffix(self.suffix)
        state = self.module.state_dict()
        if self.suffix == ".pt":
            torch.save(state, path)
        else:
            save_file({key: value.contiguous().clone() for key, value in state.items()}, path)
        return path

    def run(self):
        with torch.no_grad():
            return self.forward(self.module).numpy()

    def run_with(self, state):
        self.module.load_state_dict(state, strict=True)
        return self.run()


class Transformers(Torch):
    def __init__(self, module, run):
        super().__init__(module, run, ".safetensors")


class Published(Transformers):
    """With the names that `save_pretrained` writes, which are those of the checkpoints on the Hub."""

    def save(self, stem):
        self.module.save_pretrained(stem)
        self.folder = stem
        return stem

    def arrays(self):
        return {key: value.numpy() for key, value in load_file(self.folder / "model.safetensors").items()}

    def run_with(self, state):
        folder = self.folder.with_name("loaded")
        self.module.config.save_pretrained(folder)
        save_file({key: value.contiguous() for key, value in state.items()}, folder / "model.safetensors")
        module, info = type(self.module).from_pretrained(folder, output_loading_info=True)
        assert not info["missing_keys"] and not info["unexpected_keys"], info
        with torch.no_grad():
            return self.forward(module.eval()).numpy()


class Flax:
    """A source only."""

    layout = "flax"

    def __init__(self, module, x):
        import jax

        self.module, self.x = module, np.asarray(x)
        self.variables = jax.jit(module.init)(jax.random.key(0), self.x)

    def randomise(self, random):
        import jax

        self.variables = jax.tree.map(
            lambda v: trained(np.asarray(v), math.prod(v.shape[:-1]), random), self.variables
        )

    def arrays(self):
        from flax.traverse_util import flatten_dict

        variables = self.variables if len(self.variables) > 1 else self.variables["params"]
        return flatten_dict(variables, sep="/")

    def save(self, stem):
        from flax.serialization import to_bytes

        stem.with_suffix(".msgpack").write_bytes(to_bytes(self.variables))
        return stem.with_suffix(".msgpack")

    def run(self):
        import jax

        return np.asarray(jax.jit(self.module.apply)(self.variables, self.x))


class Keras:
    """A source only."""

    layout = "tensorflow"

    def __init__(self, model, x, suffix=".weights.h5"):
        self.model, self.x, self.suffix = model, np.asarray(x), suffix

    def randomise(self, random):
        self.model.set_weights(
            [trained(v, math.prod(v.shape[:-1]), random) for v in self.model.get_weights()]
        )

    def arrays(self):
        return {variable.path: np.asarray(variable) for variable in self.model.weights}

    def save(self, stem):
        path = stem.with_suffix(self.suffix)
        (self.model.save_weights if self.suffix == ".weights.h5" else self.model.save)(path)
        return path

    def run(self):
        return self.model.predict(self.x, verbose=0)


class Expected:
    """Both ends of a golden case. The target is shapes only, and the output is every expected element."""

    layout = "pytorch"

    def __init__(self, case, is_source):
        self.folder, self.is_source = GOLDEN / case, is_source
        tensors = load_file(self.folder / "expected.safetensors")
        self.expected = {key.removeprefix("model/"): value for key, value in sorted(tensors.items())}

    def randomise(self, random):
        pass

    def arrays(self):
        if not self.is_source:
            return {key: np.zeros_like(value.numpy()) for key, value in self.expected.items()}
        state = torch.load(self.folder / "source.pth", weights_only=False)
        return {key: value.numpy() for key, value in state.get("model", state.get("module", state)).items()}

    def save(self, stem):
        if self.is_source:
            return self.folder / "source.pth"
        return save_shapes(self.expected, stem.with_suffix(".json"))

    def run(self):
        return self.run_with(self.expected)

    def run_with(self, state):
        return np.concatenate([state[key].double().numpy().ravel() for key in self.expected])
