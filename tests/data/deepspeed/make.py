"""Trains a tiny model with DeepSpeed on three CPU ranks, and saves it in several ways.

    python make.py FOLDER [NAME...]

Beside each checkpoint, NAME.safetensors is what DeepSpeed's own script makes of it, and
NAME.live.safetensors is the model as the job held it.
"""

import os
import sys
import tempfile
from pathlib import Path

os.environ |= {"DS_ACCELERATOR": "cpu", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}

import deepspeed
import torch
import torch.distributed as dist
from deepspeed.utils.zero_to_fp32 import get_fp32_state_dict_from_zero_checkpoint
from safetensors.torch import save_file
from torch import nn

RANKS = 3
BF16 = {"bf16": {"enabled": True}}
# The config, and the options of save_checkpoint.
WAYS = {
    "zero1": ({"zero_optimization": {"stage": 1}}, {}),
    "zero2": (BF16 | {"zero_optimization": {"stage": 2, "parameter_alignment": True}}, {}),
    "zero3": ({"zero_optimization": {"stage": 3, "sub_group_size": 8}}, {}),
    "zero0": ({}, {}),
    "zero2-turns": ({"zero_optimization": {"stage": 2, "round_robin_gradients": True}}, {}),
    "zero3-bf16": (BF16 | {"zero_optimization": {"stage": 3}}, {}),
    "zero3-unfrozen": ({"zero_optimization": {"stage": 3}}, {"exclude_frozen_parameters": True}),
    "zero1-bf16": (
        BF16 | {"zero_optimization": {"stage": 1}, "data_types": {"grad_accum_dtype": "fp32"}},
        {},
    ),
}


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(7, 5)
        self.frozen = nn.Linear(5, 5).requires_grad_(False)
        self.norm = nn.LayerNorm(5)
        self.head = nn.Linear(5, 7)
        self.head.weight = self.embed.weight
        self.gain = nn.Parameter(torch.tensor(1.5))
        self.register_buffer("mean", torch.rand(5))
        self.register_buffer("seen", torch.tensor(3))

    def forward(self, tokens):
        return self.head(self.norm(self.frozen(self.embed(tokens)))) * self.gain


def train(folder, config, options):
    torch.manual_seed(0)
    model = Model()
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups = [{"params": [p for p in trained if (p.dim() > 1) == decays]} for decays in (True, False)]
    # The buckets are gigabytes by default.
    config = config | {"train_micro_batch_size_per_gpu": 2, "gradient_clipping": 0}
    config["zero_optimization"] = config.get("zero_optimization", {}) | {"reduce_bucket_size": 1000}
    engine, *_ = deepspeed.initialize(model=model, optimizer=torch.optim.Adam(groups, 0.1), config=config)
    for step in range(2):
        engine.backward(engine(torch.tensor([dist.get_rank(), step + 3])).float().square().mean())
        engine.step()
        engine.save_checkpoint(folder, **options)
    with deepspeed.zero.GatheredParameters(list(model.parameters())):
        return {key: tensor.clone() for key, tensor in model.state_dict().items()}


def run(rank, store, folder, names):
    os.environ |= {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": str(RANKS)}
    # Gloo does the work of this extension, which would be compiled on first use.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    dist.init_process_group("gloo", store=dist.FileStore(store, RANKS), rank=rank, world_size=RANKS)
    for name in names:
        live = train(folder / name, *WAYS[name])
        if rank == 0:
            save_file(live, folder / f"{name}.live.safetensors")
        if rank == 0 and name not in ("zero0", "zero1-bf16"):
            joined = get_fp32_state_dict_from_zero_checkpoint(folder / name)
            save_file({key: tensor.clone() for key, tensor in joined.items()}, folder / f"{name}.safetensors")
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        arguments = (f"{scratch}/store", Path(sys.argv[1]), sys.argv[2:] or list(WAYS))
        torch.multiprocessing.start_processes(run, arguments, RANKS, start_method="fork")
