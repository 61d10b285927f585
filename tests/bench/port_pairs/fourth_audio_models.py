"""Audio models of the fourth set, in the layouts of their own code bases or of other runtimes."""

import math

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm

from .layers import (
    Dense,
    GammaNorm,
    KernelConv,
    MovingNorm,
    Parts,
    angles,
    attend_grouped,
    band,
    by_head,
    chain,
    merged,
    parameter,
    per_head,
    perceptron,
    projection,
    repeated,
    rms,
    rope,
    sinusoids,
    through,
)
from .pair import VOCABULARY
from .third_language_models import Block


def offsets(length):
    """Each key's position less each query's."""
    return torch.arange(length) - torch.arange(length)[:, None]


class WavLmLayer(Parts):
    def __init__(self):
        super().__init__(attention=nn.MultiheadAttention(48, 4), gru_rel_pos_linear=nn.Linear(12, 8))
        self.gru_rel_pos_const, self.layer_norm = parameter(1, 4, 1, 1), nn.LayerNorm(48)
        self.feed_forward, self.final_layer_norm = perceptron(48, 96, 48, nn.GELU()), nn.LayerNorm(48)

    def forward(self, x, bias):
        a, b = self.gru_rel_pos_linear(by_head(x, 4)).unflatten(-1, (2, 4)).sum(-1).sigmoid().chunk(2, -1)
        q, k, v = F.linear(x, self.attention.in_proj_weight, self.attention.in_proj_bias).chunk(3, -1)
        y = attend_grouped(q, k, v, 12, (a * (b * self.gru_rel_pos_const - 1) + 2) * bias)
        x = self.layer_norm(x + self.attention.out_proj(y))
        return self.final_layer_norm(x + self.feed_forward(x))


class WavLm(Parts):
    """Torchaudio's layout."""

    def __init__(self, farthest=20):
        super().__init__(farthest=farthest)
        self.extractor = chain(
            conv0=nn.Conv1d(1, 32, 10, 5, bias=False),
            norm=nn.GroupNorm(32, 32),
            act0=nn.GELU(),
            conv1=nn.Conv1d(32, 32, 3, 2, bias=False),
            act1=nn.GELU(),
        )
        self.feature_projection = chain(layer_norm=nn.LayerNorm(32), projection=nn.Linear(32, 48))
        self.pos_conv = weight_norm(nn.Conv1d(48, 48, 8, padding=4, groups=4), dim=2)
        self.layer_norm, self.rel_attn_embed = nn.LayerNorm(48), nn.Embedding(16, 4)
        self.layers = repeated(2, WavLmLayer)

    def forward(self, wave):
        x = self.feature_projection(self.extractor(wave[:, None]).mT)
        x = self.layer_norm(x + F.gelu(self.pos_conv(x.mT)[..., :-1]).mT)
        offset = offsets(x.shape[1])
        far = (
            (4 + torch.log(offset.abs().clamp(min=4) / 4) / math.log(self.farthest / 4) * 4)
            .long()
            .clamp(max=7)
        )
        bucket = (offset > 0) * 8 + torch.where(offset.abs() < 4, offset.abs(), far)
        return through(self.layers, x, self.rel_attn_embed(bucket).permute(2, 0, 1))


class KyutaiLayer(Parts):
    def __init__(self):
        super().__init__(self_attn=Parts(in_proj_weight=parameter(192, 64), out_proj=projection(64, 64)))
        self.norm1, self.norm2 = nn.LayerNorm(64), nn.LayerNorm(64)
        self.linear1, self.linear2 = projection(64, 128), projection(128, 64)
        self.layer_scale_1, self.layer_scale_2 = (
            Parts(scale=nn.Parameter(torch.full([64], 0.5))) for _ in range(2)
        )

    def forward(self, x):
        q, k, v = F.linear(self.norm1(x), self.self_attn.in_proj_weight).chunk(3, -1)
        q, k = (per_head(rope(16, True), y, 16) for y in (q, k))
        x = x + self.layer_scale_1.scale * self.self_attn.out_proj(
            attend_grouped(q, k, v, 16, band(x.shape[1], 7))
        )
        return x + self.layer_scale_2.scale * self.linear2(F.gelu(self.linear1(self.norm2(x))))


def kyutai_mimi():
    return chain(layers=nn.Sequential(*repeated(3, KyutaiLayer)))


class MlxConvolution(Parts):
    """Channels come last in the input and in the weight."""

    def __init__(self, inputs, outputs, size, groups=1, transposed=False, **options):
        super().__init__(weight=parameter(outputs, *size, inputs // groups), bias=parameter(outputs))
        self.transposed, self.options = transposed, options | {"groups": groups}

    def forward(self, x):
        x, weight = x.movedim(-1, 1), self.weight.movedim(-1, 0 if self.transposed else 1)
        convolve = F.conv_transpose1d if self.transposed else F.conv1d if x.ndim == 3 else F.conv2d
        return convolve(x, weight, self.bias, **self.options).movedim(1, -1)


class FastConformerLayer(Parts):
    def __init__(self):
        super().__init__(
            **{
                f"norm_{name}": nn.LayerNorm(32)
                for name in ("feed_forward1", "self_att", "conv", "feed_forward2", "out")
            }
        )
        self.feed_forward1, self.feed_forward2 = (perceptron(32, 64, 32, nn.SiLU()) for _ in range(2))
        self.self_attn = Parts(
            **{f"linear_{name}": nn.Linear(32, 32) for name in ("q", "k", "v", "out")},
            linear_pos=projection(32, 32),
            pos_bias_u=parameter(4, 8),
            pos_bias_v=parameter(4, 8),
        )
        self.conv = Parts(
            pointwise_conv1=MlxConvolution(32, 64, [1]),
            depthwise_conv=MlxConvolution(32, 32, [5], 32, padding=2),
            batch_norm=nn.BatchNorm1d(32),
            pointwise_conv2=MlxConvolution(32, 32, [1]),
        )

    def attention(self, x, positions):
        a, length = self.self_attn, x.shape[1]
        q = a.linear_q(x).unflatten(-1, (4, 8))
        bias = (q + a.pos_bias_v).transpose(1, 2) @ by_head(a.linear_pos(positions), 4).mT
        bias = F.pad(bias, (1, 0)).view(len(x), 4, -1, length)[:, :, 1:].reshape(bias.shape)[..., :length]
        return a.linear_out(
            attend_grouped((q + a.pos_bias_u).flatten(2), a.linear_k(x), a.linear_v(x), 8, bias / 8**0.5)
        )

    def forward(self, x, positions):
        x, c = x + 0.5 * self.feed_forward1(self.norm_feed_forward1(x)), self.conv
        x = x + self.attention(self.norm_self_att(x), positions)
        y = c.depthwise_conv(F.glu(c.pointwise_conv1(self.norm_conv(x))))
        x = x + c.pointwise_conv2(F.silu(c.batch_norm(y.mT).mT))
        return self.norm_out(x + 0.5 * self.feed_forward2(self.norm_feed_forward2(x)))


class MlxParakeet(Parts):
    def __init__(self):
        conv = nn.Sequential(
            MlxConvolution(1, 16, [3, 3], stride=2, padding=1),
            nn.ReLU(),
            MlxConvolution(16, 16, [3, 3], 16, stride=2, padding=1),
            MlxConvolution(16, 16, [1, 1]),
            nn.ReLU(),
        )
        super().__init__(
            pre_encode=Parts(conv=conv, out=nn.Linear(80, 32)), layers=repeated(2, FastConformerLayer)
        )

    def forward(self, mel):
        x = self.pre_encode.out(self.pre_encode.conv(mel[..., None]).mT.flatten(2))
        distance = torch.arange(x.shape[1] - 1, -x.shape[1], -1)
        return through(self.layers, x * 32**0.5, sinusoids(distance[None, :, None] * angles(2, 32)[1]))


class AudiocraftLayer(Parts):
    def __init__(self):
        def attention():
            return nn.MultiheadAttention(48, 4, bias=False, batch_first=True)

        super().__init__(self_attn=attention(), linear1=projection(48, 96), linear2=projection(96, 48))
        self.norm1, self.norm2 = nn.LayerNorm(48), nn.LayerNorm(48)
        self.cross_attention, self.norm_cross = attention(), nn.LayerNorm(48)

    def forward(self, x, text):
        y = self.norm1(x)
        x = x + self.self_attn(y, y, y, attn_mask=~band(x.shape[1], x.shape[1]), need_weights=False)[0]
        x = x + self.cross_attention(self.norm_cross(x), text, text, need_weights=False)[0]
        return x + self.linear2(F.gelu(self.linear1(self.norm2(x))))


class MusicGen(Parts):
    def __init__(self):
        super().__init__(
            emb=repeated(4, lambda: nn.Embedding(VOCABULARY + 1, 48)), layers=repeated(2, AudiocraftLayer)
        )
        self.out_norm, self.linears = nn.LayerNorm(48), repeated(4, lambda: projection(48, VOCABULARY))

    def forward(self, codes, text):
        x = sum(table(codes[:, index]) for index, table in enumerate(self.emb))
        phase = torch.arange(x.shape[1])[:, None] / 10000 ** (torch.arange(24) / 23)
        x = self.out_norm(through(self.layers, x + torch.cat([phase.cos(), phase.sin()], -1), text))
        return torch.stack([head(x) for head in self.linears], 1)


class HeadKernels(Parts):
    """Attention whose kernels have an axis for the heads, as in Keras and Flax."""

    def __init__(self, width, heads, head, rotate, scale):
        inward = {name: Dense([width], [heads, head], False) for name in ("query", "key", "value")}
        super().__init__(**inward, output=Dense([heads, head], [width], False), rotate=rotate, scale=scale)

    def forward(self, x):
        q, k, v = (part(x).transpose(1, 2) for part in (self.query, self.key, self.value))
        y = F.scaled_dot_product_attention(self.rotate(q), self.rotate(k), v, scale=self.scale)
        return self.output(y.transpose(1, 2))


def keras_moonshine():
    def layer():
        return Block(
            attention_norm=GammaNorm(48, bias=False),
            attention=HeadKernels(48, 3, 16, rope(12, True), 0.25),
            ffn_norm=GammaNorm(48, bias=False),
            feed_forward=chain(dense=Dense([48], [96]), act=nn.GELU(), dense_1=Dense([96], [48])),
        )

    return Moonshine(
        conv1=KernelConv(1, 48, [127], False, stride=64),
        group_norm=Parts(gamma=parameter(48), beta=parameter(48)),
        conv2=KernelConv(48, 96, [7], stride=3),
        conv3=KernelConv(96, 48, [3], stride=2),
        layers=repeated(2, layer),
        final_norm=GammaNorm(48, bias=False),
    )


class Moonshine(Parts):
    def forward(self, wave):
        x = self.conv1(wave[..., None]).tanh()
        x = F.layer_norm(x, x.shape[1:]) * self.group_norm.gamma + self.group_norm.beta
        return self.final_norm(through(self.layers, F.gelu(self.conv3(F.gelu(self.conv2(x))))))


class DiaMlp(Parts):
    def __init__(self):
        super().__init__(wi_fused=Dense([40], [2, 72], False), wo=Dense([72], [40], False))

    def forward(self, x):
        gate, up = self.wi_fused(x).unbind(-2)
        return self.wo(F.silu(gate) * up)


def nari_dia():
    def layer():
        attention = HeadKernels(40, 4, 8, rope(8, False), 1.0)
        return Block(attention_norm=rms(40), attention=attention, ffn_norm=rms(40), feed_forward=DiaMlp())

    return chain(
        embedding=nn.Embedding(VOCABULARY, 40), layers=nn.Sequential(*repeated(3, layer)), norm=rms(40)
    )


class VocosBlock(Parts):
    def __init__(self, linear):
        super().__init__(dwconv=nn.Conv1d(48, 48, 7, padding=3, groups=48), norm=nn.LayerNorm(48, 1e-6))
        self.pwconv1, self.pwconv2 = linear(48, 144), linear(144, 48)
        self.gamma = nn.Parameter(torch.full([48], 1 / 3))

    def forward(self, x):
        return x + (self.gamma * self.pwconv2(F.gelu(self.pwconv1(self.norm(self.dwconv(x).mT))))).mT


class Vocos(Parts):
    """Up to the inverse STFT. With `exported`, matrices are inputs by outputs, as in its ONNX file."""

    def __init__(self, exported=False):
        linear = (lambda inputs, outputs: Dense([inputs], [outputs])) if exported else nn.Linear
        super().__init__(embed=nn.Conv1d(20, 48, 7, padding=3), norm=nn.LayerNorm(48, 1e-6))
        self.convnext = repeated(3, lambda: VocosBlock(linear))
        self.final_layer_norm, self.out = nn.LayerNorm(48, 1e-6), linear(48, 66)

    def forward(self, mel):
        x = through(self.convnext, self.norm(self.embed(mel).mT).mT)
        magnitude, phase = self.out(self.final_layer_norm(x.mT)).mT.chunk(2, 1)
        return magnitude.exp().clamp(max=100), phase.cos(), phase.sin()


class RelativeAttention(Parts):
    def __init__(self):
        super().__init__(**{f"conv_{name}": nn.Conv1d(48, 48, 1) for name in "qkvo"})
        self.emb_rel_k, self.emb_rel_v = parameter(1, 9, 24), parameter(1, 9, 24)

    def forward(self, x):
        q, k, v = (layer(x).unflatten(1, (2, 24)).mT for layer in (self.conv_q, self.conv_k, self.conv_v))
        q, near = q / 24**0.5, (offsets(x.shape[2])[..., None] == torch.arange(-4, 5)).float()
        shares = (q @ k.mT + torch.einsum("bhqr,qkr->bhqk", q @ self.emb_rel_k.mT, near)).softmax(-1)
        return self.conv_o(
            merged(shares @ v + torch.einsum("bhqk,qkr->bhqr", shares, near) @ self.emb_rel_v).mT
        )


class VitsEncoder(Parts):
    """The original: channels come first, and each role has a list of its own."""

    def __init__(self):
        def ffn():
            return chain(
                conv_1=nn.Conv1d(48, 80, 3, padding=1), act=nn.ReLU(), conv_2=nn.Conv1d(80, 48, 3, padding=1)
            )

        super().__init__(emb=nn.Embedding(VOCABULARY, 48), attn_layers=repeated(2, RelativeAttention))
        self.norm_layers_1, self.ffn_layers = repeated(2, lambda: GammaNorm(48)), repeated(2, ffn)
        self.norm_layers_2, self.proj = repeated(2, lambda: GammaNorm(48)), nn.Conv1d(48, 64, 1)

    def forward(self, ids):
        x = (self.emb(ids) * 48**0.5).mT
        for index in range(2):
            x = self.norm_layers_1[index]((x + self.attn_layers[index](x)).mT).mT
            x = self.norm_layers_2[index]((x + self.ffn_layers[index](x)).mT).mT
        return self.proj(x).mT.chunk(2, -1)


LEVELS = [(2, 24), (24, 32)]


class Demucs(Parts):
    def __init__(self):
        super().__init__(encoder=nn.ModuleList(), decoder=nn.ModuleList())
        for outer, inner in LEVELS:
            self.encoder.append(
                nn.Sequential(
                    nn.Conv1d(outer, inner, 8, 4), nn.ReLU(), nn.Conv1d(inner, 2 * inner, 1), nn.GLU(1)
                )
            )
            self.decoder.insert(
                0,
                nn.Sequential(
                    nn.Conv1d(inner, 2 * inner, 1), nn.GLU(1), nn.ConvTranspose1d(inner, outer, 8, 4)
                ),
            )
        self.lstm, self.linear = nn.LSTM(32, 32, bidirectional=True), nn.Linear(64, 32)

    def forward(self, wave):
        fine = self.encoder[0](wave)
        coarse = self.encoder[1](fine)
        x = self.linear(self.lstm(coarse.permute(2, 0, 1))[0]).permute(1, 2, 0)
        return self.decoder[1](self.decoder[0](x + coarse).relu() + fine)


class MlxLstm(Parts):
    def __init__(self):
        super().__init__(Wx=parameter(128, 32), Wh=parameter(128, 32), bias=parameter(128))

    def forward(self, x):
        h = c = torch.zeros_like(x[:, 0])
        steps = []
        for frame in (x @ self.Wx.T + self.bias).unbind(1):
            i, f, g, o = (frame + h @ self.Wh.T).chunk(4, -1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
            steps.append(h)
        return torch.stack(steps, 1)


class MlxDemucs(Parts):
    def __init__(self):
        super().__init__(encoder=nn.ModuleList(), decoder=nn.ModuleList())
        for outer, inner in LEVELS:
            down, up = (
                MlxConvolution(outer, inner, [8], stride=4),
                MlxConvolution(inner, outer, [8], transposed=True, stride=4),
            )
            self.encoder.append(
                chain(conv=down, act=nn.ReLU(), rewrite=MlxConvolution(inner, 2 * inner, [1]), glu=nn.GLU())
            )
            self.decoder.insert(
                0, chain(rewrite=MlxConvolution(inner, 2 * inner, [1]), glu=nn.GLU(), conv_tr=up)
            )
        self.forward_lstm, self.backward_lstm, self.linear = MlxLstm(), MlxLstm(), nn.Linear(64, 32)

    def forward(self, wave):
        fine = self.encoder[0](wave.mT)
        coarse = self.encoder[1](fine)
        x = self.linear(
            torch.cat([self.forward_lstm(coarse), self.backward_lstm(coarse.flip(1)).flip(1)], -1)
        )
        return self.decoder[1](self.decoder[0](x + coarse).relu() + fine).mT


# Inputs, outputs, size, stride and padding.
PITCH_LAYERS = [
    (1, 48, 64, 4, (30, 30)),
    (48, 24, 16, 1, (7, 8)),
    (24, 24, 16, 1, (7, 8)),
    (24, 32, 16, 1, (7, 8)),
]


class KerasCrepe(Parts):
    def __init__(self):
        super().__init__(
            convs=nn.ModuleList(
                KernelConv(a, b, (size, 1), stride=(step, 1)) for a, b, size, step, _ in PITCH_LAYERS
            )
        )
        self.norms = nn.ModuleList(MovingNorm(layer[1]) for layer in PITCH_LAYERS)
        self.classifier = Dense([128], [60])

    def forward(self, frame):
        x = frame[..., None, None]
        for conv, norm, layer in zip(self.convs, self.norms, PITCH_LAYERS, strict=True):
            x = norm(conv(F.pad(x, (0, 0, 0, 0, *layer[4]))).relu())
            x = F.max_pool2d(x.movedim(-1, 1), (2, 1)).movedim(1, -1)
        return self.classifier(x.transpose(1, 2).flatten(1)).sigmoid()


class TorchCrepe(Parts):
    def __init__(self):
        super().__init__()
        for number, (inputs, outputs, size, step, _) in enumerate(PITCH_LAYERS, 1):
            setattr(self, f"conv{number}", nn.Conv2d(inputs, outputs, (size, 1), (step, 1)))
            setattr(self, f"conv{number}_BN", nn.BatchNorm2d(outputs, 1e-3))
        self.classifier = nn.Linear(128, 60)

    def forward(self, frame):
        x = frame[:, None, :, None]
        for number, layer in enumerate(PITCH_LAYERS, 1):
            x = getattr(self, f"conv{number}")(F.pad(x, (0, 0, *layer[4]))).relu()
            x = F.max_pool2d(getattr(self, f"conv{number}_BN")(x), (2, 1))
        return self.classifier(x.permute(0, 2, 1, 3).flatten(1)).sigmoid()
