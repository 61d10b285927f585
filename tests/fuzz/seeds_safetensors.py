import torch
from safetensors.torch import save_file


def write_seeds(folder):
    save_file({}, folder / "empty")
    save_file(
        {"a": torch.ones(2, 3), "é": torch.tensor(True), "none": torch.ones(0, 2)},
        folder / "plain",
        {"k": "v"},
    )
    save_file({"packed": torch.ones(2, 2, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)}, folder / "packed")
