"""The audio models of the fifth set that no installed library has."""

import math

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm

from .fifth_language_models import past, rotary_attention
from .fourth_audio_models import MlxConvolution
from .layers import (
    Dense,
    KernelConv,
    MovingNorm,
    Parts,
    SwiGlu,
    attend,
    by_head,
    chain,
    merged,
    parameter,
    perceptron,
    projection,
    repeated,
    rms,
    through,
)
from .pair import VOCABULARY


class ShawAttention(Parts):
    def __init__(self):
        super().__init__(**{f"{name}_proj": nn.Linear(32, 32) for name in ("q", "k", "v", "output")})
        self.rel_k_embed = nn.Embedding(9, 8)

    def forward(self, x):
        q, k, v = (by_head(layer(x), 4) for layer in (self.q_proj, self.k_proj, self.v_proj))
        places = torch.arange(x.shape[1])
        relative = self.rel_k_embed((places - places[:, None]).clamp(-6, 2) + 6)
        scores = q @ k.mT + torch.einsum("nhsm,stm->nhst", q, relative)
        return self.output_proj(merged((scores * 8**-0.5).softmax(-1) @ v))


class Fairseq2Block(Parts):
    def __init__(self, padding):
        names = ("ffn1_", "self_attn_", "conv_", "ffn2_", "")
        super().__init__(**{f"{name}layer_norm": nn.LayerNorm(32) for name in names}, padding=padding)
        self.ffn1, self.ffn2 = (perceptron(32, 80, 32, nn.SiLU()) for _ in range(2))
        self.self_attn = ShawAttention()
        self.conv = Parts(
            pointwise_conv1=nn.Conv1d(32, 64, 1, bias=False),
            depthwise_conv=nn.Conv1d(32, 32, 5, groups=32, bias=False),
            layer_norm=nn.LayerNorm(32),
            pointwise_conv2=nn.Conv1d(32, 32, 1, bias=False),
        )

    def forward(self, x):
        x = x + 0.5 * self.ffn1(self.ffn1_layer_norm(x))
        x = x + self.self_attn(self.self_attn_layer_norm(x))
        y = F.glu(self.conv.pointwise_conv1(self.conv_layer_norm(x).mT), 1)
        y = self.conv.layer_norm(self.conv.depthwise_conv(F.pad(y, self.padding)).mT)
        x = x + self.conv.pointwise_conv2(F.silu(y).mT).mT
        return self.layer_norm(x + 0.5 * self.ffn2(self.ffn2_layer_norm(x)))


def w2v_bert(padding=(4, 0)):
    return chain(
        post_extract_layer_norm=nn.LayerNorm(20),
        model_dim_proj=nn.Linear(20, 32),
        layers=nn.Sequential(*repeated(2, lambda: Fairseq2Block(padding))),
    )


class SnakeBeta(Parts):
    def __init__(self, width):
        super().__init__(alpha=parameter(width), beta=parameter(width))

    def forward(self, x):
        alpha, beta = self.alpha[None, :, None].exp(), self.beta[None, :, None].exp()
        return x + 1 / (beta + 1e-9) * torch.sin(x * alpha).pow(2)


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def same_conv(inputs, outputs, size, dilation=1, bias=True):
    return nn.Conv1d(inputs, outputs, size, padding=size // 2 * dilation, dilation=dilation, bias=bias)


def upsampler(inputs, outputs, stride):
    return nn.ConvTranspose1d(inputs, outputs, 2 * stride, stride, stride // 2)


def oobleck():
    def unit(width, dilation):
        wide, narrow = same_conv(width, width, 7, dilation), same_conv(width, width, 1)
        return Residual(SnakeBeta(width), weight_norm(wide), SnakeBeta(width), weight_norm(narrow))

    def block(inputs, outputs, stride):
        up = weight_norm(upsampler(inputs, outputs, stride))
        return nn.Sequential(SnakeBeta(inputs), up, *(unit(outputs, dilation) for dilation in (1, 3, 9)))

    first, last = weight_norm(same_conv(6, 24, 7)), weight_norm(same_conv(12, 2, 7, bias=False))
    return chain(layers=nn.Sequential(first, block(24, 12, 4), block(12, 12, 2), SnakeBeta(12), last))


class AntiAliased(Parts):
    """Applies the activation at twice the rate."""

    def __init__(self, width):
        taps = torch.kaiser_window(12, False, 4.7) * torch.sinc((torch.arange(12) - 5.5) / 2)
        super().__init__(act=SnakeBeta(width), filter=nn.Buffer(taps.view(1, 1, 12) / taps.sum()))

    def forward(self, x):
        taps = self.filter.expand(x.shape[1], -1, -1)
        x = 2 * F.conv_transpose1d(F.pad(x, (5, 5), "replicate"), taps, stride=2, groups=len(taps))
        return F.conv1d(
            F.pad(self.act(x[..., 15:-15]), (5, 6), "replicate"), taps, stride=2, groups=len(taps)
        )


class BigVgan(Parts):
    def __init__(self, wrap):
        def unit(width, size):
            first, second = (wrap(same_conv(width, width, size, dilation)) for dilation in (3, 1))
            return Residual(AntiAliased(width), first, AntiAliased(width), second)

        super().__init__(
            conv_pre=wrap(same_conv(10, 32, 7)),
            ups=nn.ModuleList([wrap(upsampler(32, 16, 4)), wrap(upsampler(16, 8, 2))]),
            resblocks=nn.ModuleList(unit(width, size) for width in (16, 8) for size in (3, 7)),
            activation_post=AntiAliased(8),
            conv_post=wrap(same_conv(8, 1, 7)),
        )

    def forward(self, mel):
        x = self.conv_pre(mel)
        for level, up in enumerate(self.ups):
            x = up(x)
            x = (self.resblocks[2 * level](x) + self.resblocks[2 * level + 1](x)) / 2
        return self.conv_post(self.activation_post(x)).tanh()


class MlxTdnn(Parts):
    def __init__(self, inputs, outputs, size=1, dilation=1):
        super().__init__(conv=MlxConvolution(inputs, outputs, [size], dilation=dilation))
        self.reach = size // 2 * dilation

    def forward(self, x):
        if reach := self.reach:
            x = torch.cat([x[:, 1 : reach + 1].flip(1), x, x[:, -reach - 1 : -1].flip(1)], 1)
        return self.conv(x).relu()


class MlxRes2Block(Parts):
    def __init__(self, dilation):
        super().__init__(tdnn1=MlxTdnn(32, 32), res2net=repeated(3, lambda: MlxTdnn(8, 8, 3, dilation)))
        self.tdnn2 = MlxTdnn(32, 32)
        self.se_block = chain(
            conv1=MlxConvolution(32, 12, [1]), relu=nn.ReLU(), conv2=MlxConvolution(12, 32, [1])
        )

    def forward(self, x):
        parts = list(self.tdnn1(x).chunk(4, -1))
        for i, layer in enumerate(self.res2net, 1):
            parts[i] = layer(parts[i] + parts[i - 1] if i > 1 else parts[i])
        y = self.tdnn2(torch.cat(parts, -1))
        return x + y * self.se_block(y.mean(1, keepdim=True)).sigmoid()


def statistics(x, shares):
    mean = (shares * x).sum(1, keepdim=True)
    return torch.cat([mean, (shares * (x - mean) ** 2).sum(1, keepdim=True).clamp(1e-12).sqrt()], -1)


class MlxEcapa(Parts):
    def __init__(self):
        super().__init__(blocks=nn.ModuleList([MlxTdnn(20, 32, 5), MlxRes2Block(2), MlxRes2Block(3)]))
        self.mfa, self.fc = MlxTdnn(64, 64), MlxConvolution(128, 24, [1])
        self.asp = chain(tdnn=MlxTdnn(192, 16), tanh=nn.Tanh(), conv=MlxConvolution(16, 64, [1]))

    def forward(self, mel):
        first = self.blocks[1](self.blocks[0](mel))
        x = self.mfa(torch.cat([first, self.blocks[2](first)], -1))
        overall = statistics(x, 1 / x.shape[1]).expand(-1, x.shape[1], -1)
        return self.fc(statistics(x, self.asp(torch.cat([x, overall], -1)).softmax(1)))[:, 0]


class KerasCell(Parts):
    def __init__(self, inputs, width):
        super().__init__(kernel=parameter(inputs, 4 * width), recurrent_kernel=parameter(width, 4 * width))
        self.bias = parameter(4 * width)

    def forward(self, x, state):
        i, f, g, o = (x @ self.kernel + state[0] @ self.recurrent_kernel + self.bias).chunk(4, -1)
        c = f.sigmoid() * state[1] + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c


class OverTime(nn.Sequential):
    """Runs layers with channels first on frames with channels last."""

    def forward(self, x):
        return super().forward(x.mT).mT


class Tacotron2(Parts):
    """The decoder and the postnet, fed with the true frames, from the layers of PyTorch or of Keras."""

    def __init__(self, keras):
        def dense(inputs, outputs, bias=False):
            return Dense([inputs], [outputs], bias) if keras else nn.Linear(inputs, outputs, bias)

        def conv(inputs, outputs, bias=True):
            if keras:
                return KernelConv(inputs, outputs, [5], bias, padding=2)
            return same_conv(inputs, outputs, 5, bias=bias)

        def norm(width):
            return MovingNorm(width) if keras else nn.BatchNorm1d(width, 1e-3)

        cell, stack = (KerasCell, nn.Sequential) if keras else (nn.LSTMCell, OverTime)
        super().__init__(
            prenet=nn.Sequential(dense(10, 16), nn.ReLU(), dense(16, 16), nn.ReLU()),
            attention_rnn=cell(40, 32),
            query_layer=dense(32, 12),
            memory_layer=dense(24, 12),
            location_conv=stack(conv(2, 6, False)),
            location_dense=dense(6, 12),
            v=dense(12, 1),
            decoder_rnn=cell(56, 32),
            linear_projection=dense(56, 10, True),
            gate_layer=dense(56, 1, True),
            postnet=stack(conv(10, 20), norm(20), nn.Tanh(), conv(20, 10), norm(10)),
        )

    def forward(self, memory, frames):
        first = second = (memory.new_zeros(len(memory), 32),) * 2
        shares = total = memory.new_zeros(memory.shape[:2])
        keys, context, steps = self.memory_layer(memory), memory.new_zeros(len(memory), 24), []
        for frame in self.prenet(frames).unbind(1):
            first = self.attention_rnn(torch.cat([frame, context], -1), first)
            place = self.location_dense(self.location_conv(torch.stack([shares, total], -1)))
            shares = self.v((self.query_layer(first[0])[:, None] + place + keys).tanh())[..., 0].softmax(1)
            context, total = (shares[:, None] @ memory)[:, 0], total + shares
            second = self.decoder_rnn(torch.cat([first[0], context], -1), second)
            steps.append(torch.cat([second[0], context], -1))
        x = torch.stack(steps, 1)
        mel = self.linear_projection(x)
        return mel + self.postnet(mel), self.gate_layer(x)


class SunoBlock(Parts):
    def __init__(self):
        super().__init__(ln_1=nn.LayerNorm(48, bias=False), ln_2=nn.LayerNorm(48, bias=False))
        self.attn = Parts(c_attn=projection(48, 144), c_proj=projection(48, 48))
        self.mlp = chain(c_fc=projection(48, 192), gelu=nn.GELU(), c_proj=projection(192, 48))

    def forward(self, x):
        x = x + self.attn.c_proj(attend(*self.attn.c_attn(self.ln_1(x)).split(48, 2), 4, causal=True))
        return x + self.mlp(self.ln_2(x))


class SunoBark(Parts):
    def __init__(self):
        super().__init__(wte=nn.Embedding(VOCABULARY, 48), wpe=nn.Embedding(16, 48), h=repeated(3, SunoBlock))
        self.ln_f, self.lm_head = nn.LayerNorm(48, bias=False), projection(48, 80)

    def forward(self, ids):
        return self.lm_head(self.ln_f(through(self.h, self.wte(ids) + self.wpe(torch.arange(ids.shape[1])))))


class SincFilters(Parts):
    """Band-pass filters that learn only their edges."""

    def __init__(self):
        super().__init__(low_hz_=nn.Parameter(torch.linspace(100, 6000, 12)[:, None]))
        self.band_hz_ = nn.Parameter(torch.linspace(400, 1500, 12)[:, None])

    def forward(self, wave):
        times = torch.arange(-12, 13) / 8000
        low = 50 + self.low_hz_.abs()
        high = low + 50 + self.band_hz_.abs()
        taps = (high * torch.sinc(high * times) - low * torch.sinc(low * times)) / (high - low)
        return F.conv1d(wave, (taps * torch.hamming_window(25, False))[:, None], stride=5)


class MlxRecurrence(Parts):
    def __init__(self, inputs):
        super().__init__(Wx=parameter(64, inputs), Wh=parameter(64, 16), bias=parameter(64))

    def forward(self, x):
        c, steps = x.new_zeros(len(x), 16), [x.new_zeros(len(x), 16)]
        for frame in F.linear(x, self.Wx, self.bias).unbind(1):
            i, f, g, o = torch.addmm(frame, steps[-1], self.Wh.T).chunk(4, -1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            steps.append(o.sigmoid() * c.tanh())
        return torch.stack(steps[1:], 1)


class PyanNet(Parts):
    def __init__(self, mlx):
        super().__init__(wav_norm1d=nn.InstanceNorm1d(1, affine=True), sinc=SincFilters(), mlx=mlx)
        self.conv1d = MlxConvolution(12, 20, [5]) if mlx else nn.Conv1d(12, 20, 5)
        self.norm1d = nn.ModuleList(nn.InstanceNorm1d(width, affine=True) for width in (12, 20))
        if mlx:
            self.lstm_forward, self.lstm_backward = (
                nn.ModuleList(map(MlxRecurrence, (20, 32))) for _ in "fb"
            )
        else:
            self.lstm = nn.LSTM(20, 16, 2, batch_first=True, bidirectional=True)
        self.linear = nn.Sequential(nn.Linear(32, 24), nn.LeakyReLU(), nn.Linear(24, 24), nn.LeakyReLU())
        self.classifier = nn.Linear(24, 7)

    def forward(self, wave):
        x = F.leaky_relu(self.norm1d[0](F.max_pool1d(self.sinc(self.wav_norm1d(wave)).abs(), 3)))
        x = self.conv1d(x.mT).mT if self.mlx else self.conv1d(x)
        x = F.leaky_relu(self.norm1d[1](F.max_pool1d(x, 3))).mT
        if self.mlx:
            for ahead, back in zip(self.lstm_forward, self.lstm_backward, strict=True):
                x = torch.cat([ahead(x), back(x.flip(1)).flip(1)], -1)
        else:
            x = self.lstm(x)[0]
        return self.classifier(self.linear(x)).log_softmax(-1)


class TorchtuneLayer(Parts):
    def __init__(self):
        sizes = {"q": 32, "k": 16, "v": 16, "output": 32}
        super().__init__(attn=Parts(**{f"{name}_proj": projection(32, n) for name, n in sizes.items()}))
        self.mlp, self.sa_norm, self.mlp_norm = SwiGlu(32, 88), rms(32), rms(32)

    def forward(self, x):
        own, y = self.attn, self.sa_norm(x)
        mixed = rotary_attention(own.q_proj(y), own.k_proj(y), own.v_proj(y), 8, past(x), pairs=True)
        x = x + own.output_proj(mixed)
        return x + self.mlp(self.mlp_norm(x))


class SesameDecoder(Parts):
    """Predicts each codebook of a frame from the backbone's state and the codebooks before it."""

    def __init__(self):
        super().__init__(audio_embeddings=nn.Embedding(6 * 21, 48), projection=projection(48, 32))
        self.layers, self.norm, self.audio_head = repeated(2, TorchtuneLayer), rms(32), parameter(5, 32, 21)

    def forward(self, codes, state):
        x = torch.cat([state[:, None], self.audio_embeddings(codes + 21 * torch.arange(5))], 1)
        x = self.norm(through(self.layers, self.projection(x)))
        return torch.einsum("bcd,cdv->bcv", x[:, 1:], self.audio_head)


class SanmLayer(Parts):
    """Attention beside a depthwise memory of the values; sensevoice.cpp splits the projection."""

    def __init__(self, inputs, split):
        super().__init__(norm1=nn.LayerNorm(inputs), norm2=nn.LayerNorm(32), split=split)
        if split:
            self.linear_q, self.linear_k, self.linear_v = (nn.Linear(inputs, 32) for _ in range(3))
        else:
            self.linear_q_k_v = nn.Linear(inputs, 96)
        self.linear_out, self.fsmn_block = (
            nn.Linear(32, 32),
            nn.Conv1d(32, 32, 5, 1, 2, groups=32, bias=False),
        )
        self.feed_forward = perceptron(32, 80, 32, nn.ReLU())

    def forward(self, x):
        y = self.norm1(x)
        if self.split:
            q, k, v = self.linear_q(y), self.linear_k(y), self.linear_v(y)
            mixed = attend(q, k, v, 4)
        else:
            q, k, v = self.linear_q_k_v(y).split(32, -1)
            mixed = merged((by_head(q, 4) * 8**-0.5 @ by_head(k, 4).mT).softmax(-1) @ by_head(v, 4))
        y = self.linear_out(mixed) + (self.fsmn_block(v.mT).mT + v)
        x = x + y if x.shape == y.shape else y
        return x + self.feed_forward(self.norm2(x))


class SenseVoice(Parts):
    def __init__(self, split):
        super().__init__(embed=nn.Embedding(8, 28))
        self.encoders = nn.Sequential(SanmLayer(28, split), SanmLayer(32, split))
        self.after_norm, self.tp_encoders = nn.LayerNorm(32), nn.Sequential(SanmLayer(32, split))
        self.tp_norm, self.ctc_lo = nn.LayerNorm(32), nn.Linear(32, 50)

    def forward(self, features, queries):
        x = torch.cat([self.embed(queries), features], 1) * 32**0.5
        angle = torch.arange(1, x.shape[1] + 1)[:, None] * torch.exp(torch.arange(14) * -math.log(1e4) / 13)
        x = self.after_norm(self.encoders(x + torch.cat([angle.sin(), angle.cos()], -1)))
        return self.ctc_lo(self.tp_norm(self.tp_encoders(x)))


def pointwise(inputs, outputs, folded):
    norm = nn.Identity() if folded else nn.BatchNorm1d(outputs, 1e-3)
    return chain(conv=nn.Conv1d(inputs, outputs, 1, bias=folded), bn=norm)


def time_channel(inputs, outputs, size, folded, stride=1):
    depthwise = nn.Conv1d(inputs, inputs, size, stride, size // 2, groups=inputs, bias=False)
    return chain(depthwise=depthwise, pointwise=pointwise(inputs, outputs, folded))


class JasperBlock(Parts):
    def __init__(self, inputs, outputs, size, folded):
        first, second = (time_channel(width, outputs, size, folded) for width in (inputs, outputs))
        super().__init__(
            mconv=nn.Sequential(first, nn.ReLU(), second), res=pointwise(inputs, outputs, folded)
        )

    def forward(self, x):
        return (self.mconv(x) + self.res(x)).relu()


def quartznet(folded=False):
    blocks = [JasperBlock(32, 32, 7, folded), JasperBlock(32, 48, 9, folded)]
    first, last = time_channel(16, 32, 7, folded, stride=2), pointwise(48, 64, folded)
    encoder = nn.Sequential(first, nn.ReLU(), *blocks, last, nn.ReLU())
    return chain(encoder=encoder, decoder=nn.Conv1d(64, 29, 1), softmax=nn.LogSoftmax(1))
