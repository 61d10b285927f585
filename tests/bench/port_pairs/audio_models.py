"""Audio models in the style of code bases that the tests do not install."""

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm

from .layers import Dense, Parts, attend, by_head, chain, merged, parameter, repeated, through
from .pair import VOCABULARY


class FusedAttention(Parts):
    def __init__(self, causal):
        super().__init__(norm=nn.LayerNorm(48), linear_0=nn.Linear(48, 144), linear_1=nn.Linear(48, 48))
        self.causal = causal

    def forward(self, x):
        return x + self.linear_1(attend(*self.linear_0(self.norm(x)).chunk(3, -1), 4, self.causal))


class FusedCrossAttention(Parts):
    def __init__(self):
        super().__init__(
            norm=nn.LayerNorm(48),
            linear_0=nn.Linear(48, 48),
            linear_1=nn.Linear(48, 96),
            linear_2=nn.Linear(48, 48),
        )

    def forward(self, x, memory):
        return x + self.linear_2(attend(self.linear_0(self.norm(x)), *self.linear_1(memory).chunk(2, -1), 4))


class FusedLayer(Parts):
    def __init__(self, decodes):
        super().__init__(
            self_attention=FusedAttention(decodes),
            attention=FusedCrossAttention() if decodes else None,
            ffn=chain(
                norm=nn.LayerNorm(48),
                linear_0=nn.Linear(48, 96),
                act=nn.GELU("tanh"),
                linear_1=nn.Linear(96, 48),
            ),
        )

    def forward(self, x, memory=None):
        x = self.self_attention(x)
        if self.attention:
            x = self.attention(x, memory)
        return x + self.ffn(x)


class FusedWhisper(Parts):
    """As inference engines store it, and with their approximate GELU."""

    def __init__(self):
        super().__init__(
            encoder=Parts(
                conv1=nn.Conv1d(20, 48, 3, 1, 1),
                conv2=nn.Conv1d(48, 48, 3, 2, 1),
                encodings=parameter(16, 48),
                layer=repeated(2, lambda: FusedLayer(False)),
                norm=nn.LayerNorm(48),
            ),
            decoder=Parts(
                embeddings=nn.Embedding(VOCABULARY, 48),
                encodings=parameter(24, 48),
                layer=repeated(2, lambda: FusedLayer(True)),
                norm=nn.LayerNorm(48),
            ),
        )

    def forward(self, mel, ids):
        encoder, decoder = self.encoder, self.decoder
        x = F.gelu(encoder.conv2(F.gelu(encoder.conv1(mel), approximate="tanh")), approximate="tanh")
        memory = encoder.norm(through(encoder.layer, x.mT + encoder.encodings))
        x = through(decoder.layer, decoder.embeddings(ids) + decoder.encodings[: ids.shape[1]], memory)
        return decoder.norm(x) @ decoder.embeddings.weight.T


class PositionConv(Parts):
    def __init__(self):
        super().__init__(bias=parameter(48), weight_g=parameter(1, 1, 8), weight_v=parameter(48, 12, 8))

    def forward(self, x):
        weight = self.weight_v * (self.weight_g / self.weight_v.norm(dim=(0, 1), keepdim=True))
        return F.gelu(F.conv1d(x.mT, weight, self.bias, padding=4, groups=4)[..., :-1]).mT


class FairseqLayer(Parts):
    def __init__(self):
        super().__init__(
            self_attn=Parts(**{f"{name}_proj": nn.Linear(48, 48) for name in ("k", "v", "q", "out")}),
            self_attn_layer_norm=nn.LayerNorm(48),
            fc1=nn.Linear(48, 96),
            fc2=nn.Linear(96, 48),
            final_layer_norm=nn.LayerNorm(48),
        )

    def forward(self, x):
        layers = self.self_attn
        q, k, v = (
            layer(x).reshape(len(x), -1, 12).transpose(0, 1)
            for layer in (layers.q_proj, layers.k_proj, layers.v_proj)
        )
        y = torch.bmm(torch.bmm(q * 12**-0.5, k.mT).softmax(-1), v).transpose(0, 1).reshape(x.shape)
        x = self.self_attn_layer_norm(x + layers.out_proj(y))
        return self.final_layer_norm(x + self.fc2(F.gelu(self.fc1(x))))


class FairseqWav2Vec(Parts):
    def __init__(self):
        first = nn.Sequential(
            nn.Conv1d(1, 32, 10, 5, bias=False), nn.Dropout(0), nn.GroupNorm(32, 32), nn.GELU()
        )
        others = repeated(2, lambda: nn.Sequential(nn.Conv1d(32, 32, 3, 2, bias=False), nn.GELU()))
        super().__init__(
            mask_emb=parameter(48),
            conv_layers=nn.Sequential(first, *others),
            post_extract_proj=nn.Linear(32, 48),
            encoder=Parts(
                pos_conv=PositionConv(), layers=repeated(2, FairseqLayer), layer_norm=nn.LayerNorm(48)
            ),
            layer_norm=nn.LayerNorm(32),
            proj=nn.Linear(48, VOCABULARY),
        )

    def forward(self, wave):
        x = self.post_extract_proj(self.layer_norm(self.conv_layers(wave[:, None]).mT))
        x = self.encoder.layer_norm(x + self.encoder.pos_conv(x))
        return self.proj(through(self.encoder.layers, x.transpose(0, 1))).transpose(0, 1)


def normed_conv(inputs, outputs, kernel, dilation=1):
    return weight_norm(
        nn.Conv1d(inputs, outputs, kernel, dilation=dilation, padding=dilation * (kernel // 2))
    )


class DilatedBlock(Parts):
    def __init__(self, width, kernel):
        super().__init__(
            convs1=nn.ModuleList(normed_conv(width, width, kernel, dilation) for dilation in (1, 3)),
            convs2=repeated(2, lambda: normed_conv(width, width, kernel)),
        )

    def forward(self, x):
        for first, second in zip(self.convs1, self.convs2, strict=True):
            x = x + second(F.leaky_relu(first(F.leaky_relu(x, 0.1)), 0.1))
        return x


class HifiGan(Parts):
    def __init__(self):
        stages = [(64, 32, 8, 4, 2), (32, 16, 4, 2, 1)]
        super().__init__(
            conv_pre=normed_conv(20, 64, 7),
            ups=nn.ModuleList(weight_norm(nn.ConvTranspose1d(*stage)) for stage in stages),
            resblocks=nn.ModuleList(DilatedBlock(width, kernel) for width in (32, 16) for kernel in (3, 5)),
            conv_post=normed_conv(16, 1, 7),
        )

    def forward(self, mel):
        x = self.conv_pre(mel.mT)
        for index, up in enumerate(self.ups):
            x = up(F.leaky_relu(x, 0.1))
            x = (self.resblocks[2 * index](x) + self.resblocks[2 * index + 1](x)) / 2
        return self.conv_post(F.leaky_relu(x)).tanh()[:, 0]


class KerasGru(Parts):
    def __init__(self, inputs):
        super().__init__(
            kernel=parameter(inputs, 96), recurrent_kernel=parameter(32, 96), bias=parameter(2, 96)
        )

    def forward(self, x):
        state, states = x.new_zeros(len(x), 32), []
        for step in (x @ self.kernel + self.bias[0]).unbind(1):
            recurrent = state @ self.recurrent_kernel + self.bias[1]
            update, reset = (step[:, :64] + recurrent[:, :64]).sigmoid().chunk(2, -1)
            state = update * state + (1 - update) * (step[:, 64:] + reset * recurrent[:, 64:]).tanh()
            states.append(state)
        return torch.stack(states, 1)


class Bidirectional(Parts):
    def __init__(self, inputs):
        super().__init__(forward_layer=KerasGru(inputs), backward_layer=KerasGru(inputs))

    def forward(self, x):
        return torch.cat([self.forward_layer(x), self.backward_layer(x.flip(1)).flip(1)], -1)


def keras_speech_model():
    return chain(
        frontend=Dense([20], [40]),
        relu=nn.ReLU(),
        bidirectional=nn.Sequential(Bidirectional(40), Bidirectional(64)),
        characters=Dense([64], [29]),
    )


class TorchSpeechModel(Parts):
    def __init__(self):
        super().__init__(
            fc_in=nn.Linear(20, 40),
            gru=nn.GRU(40, 32, 2, batch_first=True, bidirectional=True),
            fc_out=nn.Linear(64, 29),
        )

    def forward(self, features):
        return self.fc_out(self.gru(self.fc_in(features).relu())[0])


class TorchaudioConformerLayer(Parts):
    def __init__(self):
        def feed_forward():
            return nn.Sequential(
                nn.LayerNorm(32), nn.Linear(32, 64), nn.SiLU(), nn.Dropout(), nn.Linear(64, 32)
            )

        super().__init__(
            ffn1=feed_forward(),
            self_attn_layer_norm=nn.LayerNorm(32),
            self_attn=nn.MultiheadAttention(32, 4, batch_first=True),
            conv_layer_norm=nn.LayerNorm(32),
            conv=nn.Sequential(
                nn.Conv1d(32, 64, 1),
                nn.GLU(1),
                nn.Conv1d(32, 32, 7, padding=3, groups=32),
                nn.BatchNorm1d(32),
                nn.SiLU(),
                nn.Conv1d(32, 32, 1),
            ),
            ffn2=feed_forward(),
            final_layer_norm=nn.LayerNorm(32),
        )

    def forward(self, x):
        x = self.ffn1(x) * 0.5 + x
        y = self.self_attn_layer_norm(x)
        x = self.self_attn(y, y, y, need_weights=False)[0] + x
        x = x + self.conv(self.conv_layer_norm(x).mT).mT
        return self.final_layer_norm(self.ffn2(x) * 0.5 + x)


def torchaudio_conformer():
    layers = nn.Sequential(*repeated(2, TorchaudioConformerLayer))
    return chain(input_linear=nn.Linear(20, 32), conformer_layers=layers, output_linear=nn.Linear(32, 29))


class EspnetConformerLayer(Parts):
    def __init__(self):
        def feed_forward():
            return chain(w_1=nn.Linear(32, 64), activation=nn.SiLU(), w_2=nn.Linear(64, 32))

        super().__init__(
            self_attn=Parts(**{f"linear_{name}": nn.Linear(32, 32) for name in ("q", "k", "v", "out")}),
            feed_forward=feed_forward(),
            feed_forward_macaron=feed_forward(),
            conv_module=chain(
                pointwise_conv1=nn.Conv1d(32, 64, 1),
                glu=nn.GLU(1),
                depthwise_conv=nn.Conv1d(32, 32, 7, padding=3, groups=32),
                norm=nn.BatchNorm1d(32),
                activation=nn.SiLU(),
                pointwise_conv2=nn.Conv1d(32, 32, 1),
            ),
            **{f"norm_{name}": nn.LayerNorm(32) for name in ("ff", "mha", "ff_macaron", "conv", "final")},
        )

    def forward(self, x):
        x = x + 0.5 * self.feed_forward_macaron(self.norm_ff_macaron(x))
        y, layers = self.norm_mha(x), self.self_attn
        q, k, v = (by_head(layer(y), 4) for layer in (layers.linear_q, layers.linear_k, layers.linear_v))
        x = x + layers.linear_out(merged((q @ k.mT / 8**0.5).softmax(-1) @ v))
        x = x + self.conv_module(self.norm_conv(x).mT).mT
        return self.norm_final(x + 0.5 * self.feed_forward(self.norm_ff(x)))


def espnet_conformer():
    layers = nn.Sequential(*repeated(2, EspnetConformerLayer))
    return chain(embed=nn.Linear(20, 32), encoders=layers, ctc_lo=nn.Linear(32, 29))
