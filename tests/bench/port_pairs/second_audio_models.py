"""More audio models in the style of code bases that the tests do not install."""

import math

import torch
from timm.models.vision_transformer import Block
from torch import nn
from torch.nn import functional as F

from .layers import Parts, parameter, repeated, through


class TimeMajorAst(Parts):
    """Reads the spectrogram as an image with time down its rows."""

    def __init__(self):
        super().__init__(
            patch_embed=nn.Conv2d(1, 48, 6, 4),
            cls_token=parameter(1, 1, 48),
            dist_token=parameter(1, 1, 48),
            pos_embed=parameter(1, 2 + 15, 48),
            blocks=repeated(2, lambda: Block(48, 4, 2, qkv_bias=True, norm_layer=nn.LayerNorm)),
            norm=nn.LayerNorm(48),
            mlp_head=nn.Sequential(nn.LayerNorm(48), nn.Linear(48, 10)),
        )

    def forward(self, spectrogram):
        x = self.patch_embed(spectrogram[:, None]).flatten(2).mT
        x = torch.cat([self.cls_token.expand(len(x), -1, -1), self.dist_token.expand(len(x), -1, -1), x], 1)
        x = self.norm(through(self.blocks, x + self.pos_embed))
        return self.mlp_head((x[:, 0] + x[:, 1]) / 2)


class Snake(Parts):
    def __init__(self, width):
        super().__init__(alpha=nn.Parameter(torch.ones(1, width, 1)))

    def forward(self, x):
        return x + (self.alpha + 1e-9).reciprocal() * torch.sin(self.alpha * x).pow(2)


class Residual(Parts):
    def forward(self, x):
        return x + self.block(x)


def descript_decoder():
    def conv(*sizes, kind=nn.Conv1d, **settings):
        return nn.utils.parametrizations.weight_norm(kind(*sizes, **settings))

    def unit(width, dilation):
        return Residual(
            block=nn.Sequential(
                Snake(width),
                conv(width, width, 7, dilation=dilation, padding=3 * dilation),
                Snake(width),
                conv(width, width, 1),
            )
        )

    up = conv(64, 32, 8, kind=nn.ConvTranspose1d, stride=4, padding=2)
    block = nn.Sequential(Snake(64), up, unit(32, 1), unit(32, 3), unit(32, 9))
    return nn.Sequential(conv(24, 64, 7, padding=3), block, Snake(32), conv(32, 1, 7, padding=3), nn.Tanh())


class SpeechEncoder(Parts):
    def __init__(self):
        layer = nn.TransformerEncoderLayer(40, 4, 80, 0.0, norm_first=True)
        super().__init__(
            subsample=nn.Sequential(
                nn.Conv1d(20, 64, 5, 2, 2), nn.GLU(1), nn.Conv1d(32, 80, 5, 2, 2), nn.GLU(1)
            ),
            transformer=nn.TransformerEncoder(layer, 3, nn.LayerNorm(40), enable_nested_tensor=False),
        )

    def forward(self, features):
        x = self.subsample(features.mT).permute(2, 0, 1) * 40**0.5
        angle = torch.arange(2.0, len(x) + 2)[:, None] * torch.exp(
            torch.arange(20.0) * -(math.log(10000) / 19)
        )
        return self.transformer(x + torch.cat([angle.sin(), angle.cos()], 1)[:, None]).transpose(0, 1)


class WaveNet(Parts):
    def __init__(self):
        def convs(inputs, outputs, size=1):
            return nn.ModuleList(nn.Conv1d(inputs, outputs, size, dilation=size**index) for index in range(3))

        super().__init__(
            start_conv=nn.Conv1d(1, 32, 1),
            filter_convs=convs(32, 32, 2),
            gate_convs=convs(32, 32, 2),
            filter_mels=convs(20, 32),
            gate_mels=convs(20, 32),
            residual_convs=convs(32, 32)[:2],
            skip_convs=convs(32, 48),
            end_conv_1=nn.Conv1d(48, 48, 1),
            end_conv_2=nn.Conv1d(48, 30, 1),
        )

    def forward(self, audio, mel):
        x, skip = self.start_conv(audio), 0
        for index in range(3):
            past = F.pad(x, (2**index, 0))
            signal = torch.tanh(self.filter_convs[index](past) + self.filter_mels[index](mel))
            h = signal * torch.sigmoid(self.gate_convs[index](past) + self.gate_mels[index](mel))
            skip = skip + self.skip_convs[index](h)
            if index < 2:
                x = x + self.residual_convs[index](h)
        return self.end_conv_2(self.end_conv_1(skip.relu()).relu())


class FusedWaveNet(Parts):
    """One convolution conditions all layers, and one per layer makes both residual and skip."""

    def __init__(self, dilations=(1, 2, 4)):
        super().__init__(
            start=nn.Conv1d(1, 32, 1),
            cond_layer=nn.Conv1d(20, 3 * 64, 1),
            in_layers=nn.ModuleList(nn.Conv1d(32, 64, 2, dilation=step, padding=step) for step in dilations),
            res_skip_layers=nn.ModuleList(nn.Conv1d(32, width, 1) for width in (80, 80, 48)),
            end=nn.Sequential(nn.ReLU(), nn.Conv1d(48, 48, 1), nn.ReLU(), nn.Conv1d(48, 30, 1)),
        )

    def forward(self, audio, mel):
        x, conditions, output = self.start(audio), self.cond_layer(mel).chunk(3, 1), 0
        for layer, res_skip, condition in zip(self.in_layers, self.res_skip_layers, conditions, strict=True):
            h = layer(x)[..., : x.shape[-1]] + condition
            h = res_skip(h[:, :32].tanh() * h[:, 32:].sigmoid())
            output = output + h[:, -48:]
            if h.shape[1] > 48:
                x = x + h[:, :32]
        return self.end(output)


class Crnn(Parts):
    def __init__(self):
        super().__init__(
            cnn=nn.Sequential(nn.Conv1d(20, 40, 3, 2, 1), nn.BatchNorm1d(40), nn.ReLU()),
            lstm=nn.LSTM(40, 32, 2, batch_first=True, bidirectional=True),
            events=nn.Linear(64, 12),
        )

    def forward(self, features):
        return self.events(self.lstm(self.cnn(features).mT)[0])


class OnnxLstm(Parts):
    """Both directions are stacked, and the gates go input, output, forget, cell."""

    def __init__(self, inputs):
        super().__init__(W=parameter(2, 128, inputs), R=parameter(2, 128, 32), B=parameter(2, 256))

    def forward(self, x):
        directions = []
        for side in (0, 1):
            h = c = x.new_zeros(len(x), 32)
            steps, (first, second) = [], self.B[side].chunk(2)
            for step in F.linear(x.flip(1) if side else x, self.W[side], first).unbind(1):
                i, o, f, g = (step + F.linear(h, self.R[side], second)).chunk(4, -1)
                c = f.sigmoid() * c + i.sigmoid() * g.tanh()
                h = o.sigmoid() * c.tanh()
                steps.append(h)
            directions.append(torch.stack(steps[::-1] if side else steps, 1))
        return torch.cat(directions, -1)


class OnnxCrnn(Parts):
    def __init__(self):
        super().__init__(
            Conv=nn.Conv1d(20, 40, 3, 2, 1),
            LSTM=nn.Sequential(OnnxLstm(40), OnnxLstm(64)),
            Gemm=nn.Linear(64, 12),
        )

    def forward(self, features):
        return self.Gemm(self.LSTM(self.Conv(features).relu().mT))
