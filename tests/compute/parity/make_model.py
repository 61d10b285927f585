"""Writes model.pt, which is kept in the repository so that the parity check needs no Python."""

import io
import zipfile
from pathlib import Path

import torch
from torch import nn
from torch.jit._trace import trace


class Model(nn.Module):
    """A convolution, attention and norms, and a tensor whose device tracing writes into the code."""

    def __init__(self):
        super().__init__()
        self.position = nn.Parameter(torch.randn(16, 16))
        self.patches = nn.Conv2d(3, 16, 4, stride=4)
        self.norm = nn.BatchNorm2d(16)
        self.qkv = nn.Linear(16, 48)
        self.head = nn.Sequential(nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 10))

    def forward(self, image):
        tokens = self.norm(self.patches(image)).flatten(2).mT + self.position
        tokens = tokens + torch.linspace(0, 1, 16, device=image.device)
        attended = nn.functional.scaled_dot_product_attention(*self.qkv(tokens).unsqueeze(1).chunk(3, -1))
        return self.head((tokens + attended.squeeze(1)).mean(1))


if __name__ == "__main__":
    torch.manual_seed(0)
    saved = io.BytesIO(trace(Model().eval(), torch.randn(4, 3, 16, 16)).save_to_buffer())
    with zipfile.ZipFile(saved) as whole, zipfile.ZipFile(Path(__file__).with_name("model.pt"), "w") as lean:
        for name in whole.namelist():
            # Those hold the paths and the text of the Python sources.
            if not name.endswith(".debug_pkl"):
                lean.writestr(zipfile.ZipInfo(name), whole.read(name))
