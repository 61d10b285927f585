"""A third set of pairs of audio models."""

import torch
import transformers
from torch import nn
from torch.nn import functional as F
from transformers.models.encodec.modeling_encodec import EncodecConv1d, EncodecDecoder

from .layers import Dense, Parts, chain, parameter, repeated, through
from .pair import Pair, call, exposed, normal
from .state import WEIGHT_NORM, reordered


def hubert():
    config = transformers.HubertConfig(
        hidden_size=48,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        conv_dim=[32, 32],
        conv_stride=[5, 2],
        conv_kernel=[10, 3],
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=4,
    )
    return exposed(transformers.HubertModel(config), lambda self, input_values: call(self, input_values)[0])


class PlainHubert(Parts):
    def __init__(self):
        frontend = nn.Sequential(
            nn.Conv1d(1, 32, 10, 5, bias=False),
            nn.GroupNorm(32, 32),
            nn.GELU(),
            nn.Conv1d(32, 32, 3, 2, bias=False),
            nn.GELU(),
        )
        super().__init__(
            frontend=frontend,
            bridge=nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 48)),
            norm=nn.LayerNorm(48),
        )
        self.position = nn.Conv1d(48, 48, 8, padding=4, groups=4)
        self.layers = repeated(2, lambda: nn.TransformerEncoderLayer(48, 4, 96, activation="gelu"))

    def forward(self, wave):
        x = self.bridge(self.frontend(wave[:, None]).mT)
        x = self.norm(x + F.gelu(self.position(x.mT)[..., :-1]).mT)
        return through(self.layers, x.transpose(0, 1)).transpose(0, 1)


def hubert_to_plain(state):
    state.drop("masked_spec").join(
        WEIGHT_NORM, "weight", lambda ws: ws[0] * ws[1] / ws[1].norm(dim=(0, 1), keepdim=True)
    )
    return state.join(["q_proj.", "k_proj.", "v_proj."], "in_proj_").rename(
        {
            ".*conv_layers.0.conv": "frontend.0",
            ".*conv_layers.0.layer_norm": "frontend.1",
            ".*conv_layers.1.conv": "frontend.3",
            "feature_projection.layer_norm": "bridge.0",
            "feature_projection.projection": "bridge.1",
            r"encoder\.": "",
            "pos_conv_embed.conv": "position",
            "^layer_norm": "norm",
            "final_layer_norm": "norm2",
            "layer_norm": "norm1",
            "attention": "self_attn",
            "feed_forward.intermediate_dense": "linear1",
            "feed_forward.output_dense": "linear2",
        }
    )


def encodec():
    model = EncodecDecoder(
        transformers.EncodecConfig(hidden_size=24, num_filters=32, upsampling_ratios=[4], pad_mode="constant")
    )
    # torch.export cannot follow padding computed from tensors. No stride here needs extra padding.
    for module in model.modules():
        if isinstance(module, EncodecConv1d):
            module.padding_total = int(module._buffers.pop("padding_total"))
            module._get_extra_padding_for_conv1d = lambda _: 0
    return model


class MlxConv(Parts):
    """A causal convolution with channels last; with a stride, a transposed one."""

    def __init__(self, inputs, outputs, size, stride=None):
        super().__init__(weight=parameter(outputs, size, inputs), bias=parameter(outputs), stride=stride)

    def forward(self, x):
        if self.stride:
            return F.conv_transpose1d(x.mT, self.weight.permute(2, 0, 1), self.bias, self.stride)[
                ..., : -self.stride
            ].mT
        return F.conv1d(F.pad(x.mT, (self.weight.shape[1] - 1, 0)), self.weight.mT, self.bias).mT


class MlxSeanet(Parts):
    def __init__(self):
        super().__init__(
            first=MlxConv(24, 64, 7), rnn=nn.LSTM(64, 64, 2, batch_first=True), up=MlxConv(64, 32, 8, 4)
        )
        self.narrow, self.widen, self.shortcut, self.last = (
            MlxConv(32, 16, 3),
            MlxConv(16, 32, 1),
            MlxConv(32, 32, 1),
            MlxConv(32, 1, 7),
        )

    def forward(self, z):
        x = self.first(z.mT)
        x = self.up(F.elu(x + self.rnn(x)[0]))
        return self.last(F.elu(self.shortcut(x) + self.widen(F.elu(self.narrow(F.elu(x)))))).mT


def encodec_to_mlx(state):
    state.join(WEIGHT_NORM, "weight", lambda ws: (ws[0] * ws[1] / ws[1].norm(dim=(1, 2), keepdim=True)).mT)
    return state.change("layers.3.conv.weight", lambda w: w.permute(2, 1, 0)).rename(
        {
            r"\.conv": "",
            "layers.0": "first",
            "layers.1.lstm": "rnn",
            "layers.3": "up",
            "layers.4.block.1": "narrow",
            "layers.4.block.3": "widen",
            r"layers\.4\.": "",
            "layers.6": "last",
        }
    )


class BasicLstm(Parts):
    """TensorFlow's cell: one kernel, the gates in its own order, and a forget bias of one."""

    def __init__(self, width):
        super().__init__(kernel=parameter(2 * width, 4 * width), bias=parameter(4 * width))

    def forward(self, x):
        h = c = torch.zeros_like(x[:, 0])
        steps = []
        for frame in x.unbind(1):
            i, j, f, o = (torch.cat([frame, h], 1) @ self.kernel + self.bias).chunk(4, 1)
            c = c * (f + 1).sigmoid() + i.sigmoid() * j.tanh()
            h = c.tanh() * o.sigmoid()
            steps.append(h)
        return torch.stack(steps, 1)


class DeepSpeech(Parts):
    def __init__(self):
        super().__init__(
            fc1=nn.Linear(26, 48),
            fc2=nn.Linear(48, 48),
            rnn=nn.LSTM(48, 48, batch_first=True),
            fc3=nn.Linear(48, 48),
            out=nn.Linear(48, 29),
        )

    def forward(self, x):
        x = F.hardtanh(self.fc2(F.hardtanh(self.fc1(x), 0, 20)), 0, 20)
        return self.out(F.hardtanh(self.fc3(self.rnn(x)[0]), 0, 20)).log_softmax(-1)


class MozillaSpeech(Parts):
    def __init__(self):
        super().__init__(
            cell=BasicLstm(48),
            layer=nn.ModuleList(Dense([a], [b]) for a, b in [(26, 48), (48, 48), (48, 48), (48, 29)]),
        )

    def forward(self, x):
        x = self.layer[1](self.layer[0](x).relu().clamp(max=20)).relu().clamp(max=20)
        return self.layer[3](self.layer[2](self.cell(x)).relu().clamp(max=20)).log_softmax(-1)


def speech_to_mozilla(state):
    state.change("rnn", reordered(0, 2, 1, 3)).change("weight", lambda w: w.T).join(
        ["weight_ih_l0", "weight_hh_l0"], "kernel"
    )
    state.join(
        ["bias_ih_l0", "bias_hh_l0"], "bias", lambda bs: sum(bs) - torch.eye(4)[2].repeat_interleave(48)
    )
    return state.rename(
        {"rnn": "cell", "weight": "kernel", r"fc(\d)": lambda m: f"layer.{int(m[1]) - 1}", "out": "layer.3"}
    )


CONTEXTS = [(20, 48, 5, 1), (48, 48, 3, 2), (48, 64, 3, 3)]


class XVector(Parts):
    def __init__(self):
        blocks = [
            chain(conv=nn.Conv1d(a, b, size, dilation=step), act=nn.ReLU(), norm=nn.BatchNorm1d(b))
            for a, b, size, step in CONTEXTS
        ]
        super().__init__(blocks=nn.Sequential(*blocks), embedding=nn.Linear(128, 32))

    def forward(self, features):
        x = self.blocks(features.mT)
        return self.embedding(torch.cat([x.mean(2), x.std(2)], 1))


class Tdnn(Parts):
    """Kaldi's layer: an affine map of spliced frames."""

    def __init__(self, inputs, outputs, size, step):
        super().__init__(
            affine=nn.Linear(size * inputs, outputs),
            batchnorm=nn.BatchNorm1d(outputs),
            offsets=range(0, size * step, step),
        )

    def forward(self, x):
        length = x.shape[1] - self.offsets[-1]
        x = self.affine(torch.cat([x[:, start : start + length] for start in self.offsets], -1)).relu()
        return self.batchnorm(x.flatten(0, 1)).view_as(x)


class KaldiXVector(Parts):
    def __init__(self, pool=torch.std):
        super().__init__(
            tdnn=nn.Sequential(*(Tdnn(*context) for context in CONTEXTS)),
            segment=nn.Linear(128, 32),
            pool=pool,
        )

    def forward(self, features):
        x = self.tdnn(features)
        return self.segment(torch.cat([x.mean(1), self.pool(x, 1)], 1))


def xvector_to_kaldi(state):
    return state.change("conv.weight", lambda w: w.mT.flatten(1)).rename(
        {"blocks": "tdnn", "conv": "affine", "norm": "batchnorm", "embedding": "segment"}
    )


class GlobalNorm(Parts):
    def __init__(self, width):
        super().__init__(gamma=nn.Parameter(torch.ones(width)), beta=nn.Parameter(torch.zeros(width)))

    def forward(self, x):
        x = (x - x.mean((1, 2), keepdim=True)) / (x.var((1, 2), correction=0, keepdim=True) + 1e-8).sqrt()
        return (self.gamma * x.mT + self.beta).mT


class TasNet(Parts):
    """Conv-TasNet, with the norms and filter banks of Asteroid or the modules of torchaudio."""

    def __init__(self, asteroid=False):
        norm = GlobalNorm if asteroid else lambda width: nn.GroupNorm(1, width, 1e-8)
        super().__init__(
            asteroid=asteroid,
            bottleneck=nn.Sequential(norm(48), nn.Conv1d(48, 32, 1)),
            blocks=nn.ModuleList(),
        )
        for step in (1, 2, 4):
            shared = nn.Sequential(
                nn.Conv1d(32, 64, 1),
                nn.PReLU(),
                norm(64),
                nn.Conv1d(64, 64, 3, 1, step, step, 64),
                nn.PReLU(),
                norm(64),
            )
            self.blocks.append(
                Parts(
                    shared=shared, skip=nn.Conv1d(64, 32, 1), res=nn.Conv1d(64, 32, 1) if step < 4 else None
                )
            )
        self.mask = nn.Sequential(nn.PReLU(), nn.Conv1d(32, 96, 1), nn.Sigmoid())
        if asteroid:
            self.analysis, self.synthesis = parameter(48, 1, 16), parameter(48, 1, 16)
        else:
            self.encoder, self.decoder = (
                nn.Conv1d(1, 48, 16, 8, bias=False),
                nn.ConvTranspose1d(48, 1, 16, 8, bias=False),
            )

    def forward(self, wave):
        frames = F.conv1d(wave, self.analysis, stride=8) if self.asteroid else self.encoder(wave)
        x, skips = self.bottleneck(frames), []
        for block in self.blocks:
            y = block.shared(x)
            skips.append(block.skip(y))
            x = x + block.res(y) if block.res else x
        x = (self.mask(sum(skips)).unflatten(1, (2, 48)) * frames[:, None]).flatten(0, 1)
        return (F.conv_transpose1d(x, self.synthesis, stride=8) if self.asteroid else self.decoder(x)).view(
            len(wave), 2, -1
        )


def asteroid_to_torchaudio(state):
    return state.rename(
        {"gamma": "weight", "beta": "bias", "analysis": "encoder.weight", "synthesis": "decoder.weight"}
    )


PAIRS = [
    Pair("hubert-plain", hubert, PlainHubert, normal(170), hubert_to_plain),
    # Only the sum of the biases that meet is seen.
    Pair(
        "encodec-mlx",
        encodec,
        MlxSeanet,
        normal(24, 9),
        encodec_to_mlx,
        free=r"rnn.bias|(widen|shortcut).bias",
    ),
    Pair("deepspeech-mozilla", DeepSpeech, MozillaSpeech, normal(8, 26), speech_to_mozilla),
    Pair("xvector-kaldi", XVector, KaldiXVector, normal(36, 20), xvector_to_kaldi),
    Pair(
        "tasnet-asteroid",
        lambda: TasNet(asteroid=True),
        TasNet,
        normal(1, 160),
        asteroid_to_torchaudio,
        free="skip.bias",
    ),
]
