"""A third set of pairs of diffusion models."""

import diffusers
import peft
import torch
from diffusers.models.autoencoders.vae import Decoder
from torch import nn
from torch.nn import functional as F

from .layers import Parts, attend, modulate, parameter, projection, repeated, through, timestep_embedding
from .pair import Pair, call, exposed, noisy
from .state import reordered


def conditional_unet(linear=False):
    model = diffusers.UNet2DConditionModel(
        block_out_channels=(32, 32),
        layers_per_block=1,
        cross_attention_dim=24,
        attention_head_dim=4,
        norm_num_groups=8,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "UpBlock2D"),
        use_linear_projection=linear,
    )
    return exposed(model, lambda self, sample, t, context: call(self, sample, t, context).sample)


def unet_to_linear(state):
    return state.change("proj_(in|out).weight", lambda w: w.flatten(1))


def decoder():
    return Decoder(4, 3, ("UpDecoderBlock2D",) * 2, (32, 48), 1, 8)


def adapted_decoder():
    config = peft.LoraConfig(r=4, lora_alpha=8, target_modules=["to_q", "to_v", "conv1"])
    return peft.inject_adapter_in_model(config, decoder()).requires_grad_()


def merge_adapters(state):
    parts = ["base_layer.weight", "lora_B.default.weight", "lora_A.default.weight"]
    state.join(parts, "weight", lambda ws: ws[0] + 2 * (ws[1].flatten(1) @ ws[2].flatten(1)).view_as(ws[0]))
    return state.rename({r"base_layer\.": ""})


def aura():
    model = diffusers.AuraFlowTransformer2DModel(8, 2, 4, 1, 2, 8, 4, 24, 32, 4, 16)
    return exposed(model, lambda self, latent, t, context: call(self, latent, context, t / 1000).sample)


class Stream(Parts):
    def __init__(self):
        super().__init__(
            mod=projection(32, 192),
            qkv=projection(32, 96),
            o=projection(32, 32),
            c_fc=projection(32, 512),
            c_proj=projection(256, 32),
        )

    def before(self, x, c):
        shift, scale, *rest = self.mod(c)[:, None].chunk(6, -1)
        q, k, v = self.qkv(F.layer_norm(x, (32,)) * (1 + scale) + shift).chunk(3, -1)
        q, k = (F.layer_norm(y.unflatten(-1, (4, 8)), (8,)).flatten(-2) for y in (q, k))
        return (q, k, v), rest

    def after(self, x, y, gate, shift, scale, mlp_gate):
        a, b = self.c_fc(F.layer_norm(x + gate * self.o(y), (32,)) * (1 + scale) + shift).chunk(2, -1)
        return x + mlp_gate * self.c_proj(F.silu(a) * b)


class Aura(Parts):
    def __init__(self):
        super().__init__(
            init_x=nn.Conv2d(4, 32, 2, 2),
            positional=parameter(1, 16, 32),
            registers=parameter(1, 8, 32),
            cond_seq=projection(24, 32),
        )
        self.t_embedder = nn.Sequential(nn.Linear(256, 32), nn.SiLU(), nn.Linear(32, 32))
        self.image, self.text, self.single = Stream(), Stream(), repeated(2, Stream)
        self.modF, self.final = projection(32, 64), projection(32, 16)

    def forward(self, latent, t, context):
        c = F.silu(self.t_embedder(timestep_embedding(t, 256)))
        x = self.init_x(latent).flatten(2).mT + self.positional
        y = torch.cat([self.registers.expand(len(x), -1, -1), self.cond_seq(context)], 1)
        (text, text_rest), (image, image_rest), length = (
            self.text.before(y, c),
            self.image.before(x, c),
            y.shape[1],
        )
        z = attend(*(torch.cat(two, 1) for two in zip(text, image, strict=True)), 4)
        x = torch.cat(
            [self.text.after(y, z[:, :length], *text_rest), self.image.after(x, z[:, length:], *image_rest)],
            1,
        )
        for block in self.single:
            qkv, rest = block.before(x, c)
            x = block.after(x, attend(*qkv, 4), *rest)
        shift, scale = self.modF(c)[:, None].chunk(2, -1)
        x = self.final(x[:, length:] * (1 + scale) + shift)
        return x.view(-1, 4, 4, 2, 2, 4).permute(0, 5, 1, 3, 2, 4).reshape(-1, 4, 8, 8)


def aura_to_original(state):
    state.join(["to_q", "to_k", "to_v"], "qkv").join(
        ["add_q_proj", "add_k_proj", "add_v_proj"], "qkv_context"
    )
    state.rename({"time_step_proj.linear_1": "t_embedder.0", "time_step_proj.linear_2": "t_embedder.2"}).join(
        ["linear_1", "linear_2"], "c_fc"
    )
    state.change("norm_out", reordered(1, 0)).change("pos_embed.proj.weight", lambda w: w.view(32, 4, 2, 2))
    return state.rename(
        {
            "to_add_out": "o_context",
            "to_out.0": "o",
            r"joint_transformer_blocks.0(.*)_context": r"text\1",
            "joint_transformer_blocks.0": "image",
            "_transformer_blocks": "",
            r"\.(attn|ff)\.": ".",
            "norm1.linear": "mod",
            "out_projection": "c_proj",
            "norm_out.linear": "modF",
            "proj_out": "final",
            "pos_embed.proj": "init_x",
            "pos_embed.pos_embed": "positional",
            "register_tokens": "registers",
            "context_embedder": "cond_seq",
        }
    )


class FilmBlock(Parts):
    """Diffusion Policy's block; with `centred`, the shift comes first and the scale is stored less one."""

    def __init__(self, inputs, outputs, centred):
        super().__init__(centred=centred, cond=nn.Linear(44, 2 * outputs))
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv1d(size, outputs, 5, padding=2), nn.GroupNorm(8, outputs), nn.Mish())
            for size in (inputs, outputs)
        )
        self.residual = nn.Conv1d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, x, c):
        a, b = self.cond(F.mish(c))[..., None].chunk(2, 1)
        y = self.blocks[0](x)
        return self.blocks[1](y * (1 + b) + a if self.centred else a * y + b) + self.residual(x)


class Policy(Parts):
    def __init__(self, centred=False):
        super().__init__(
            step=nn.Sequential(nn.Linear(32, 64), nn.Mish(), nn.Linear(64, 32)),
            down=nn.Conv1d(32, 32, 3, 2, 1),
            up=nn.ConvTranspose1d(48, 48, 4, 2, 1),
        )
        self.res = nn.ModuleList(FilmBlock(a, b, centred) for a, b in [(7, 32), (32, 48), (48, 48), (80, 32)])
        self.out = nn.Conv1d(32, 7, 1)

    def forward(self, actions, t, observation):
        c = torch.cat([self.step(timestep_embedding(t, 32, 1)), observation], 1)
        skip = self.res[0](actions.mT, c)
        x = self.up(self.res[2](self.res[1](self.down(skip), c), c))
        return self.out(self.res[3](torch.cat([x, skip], 1), c)).mT


def centre_policy(state):
    return state.change("cond", reordered(1, 0)).change(
        "cond.bias", lambda b: b - torch.tensor([0, 1]).repeat_interleave(len(b) // 2)
    )


class UBlock(Parts):
    def __init__(self):
        super().__init__(
            norm1=nn.LayerNorm(48),
            qkv=projection(48, 144),
            proj=nn.Linear(48, 48),
            norm2=nn.LayerNorm(48),
            fc1=nn.Linear(48, 96),
            fc2=nn.Linear(96, 48),
        )

    def forward(self, x):
        x = x + self.proj(attend(*self.qkv(self.norm1(x)).chunk(3, -1), 4))
        return x + self.fc2(F.gelu(self.fc1(self.norm2(x))))


class UVit(Parts):
    """With `shuffled`, patches are unpacked by a pixel shuffle and the long skip has a matrix of its own."""

    def __init__(self, shuffled=False):
        super().__init__(
            shuffled=shuffled,
            patch=nn.Conv2d(4, 48, 2, 2),
            pos_embed=parameter(1, 17, 48),
            blocks=repeated(3, UBlock),
            norm=nn.LayerNorm(48),
        )
        if shuffled:
            self.main, self.lateral, self.unpatch = (
                nn.Linear(48, 48),
                projection(48, 48),
                nn.Conv2d(48, 16, 1),
            )
        else:
            self.skip_linear, self.decoder_pred = nn.Linear(96, 48), nn.Linear(48, 16)
        self.final = nn.Conv2d(4, 4, 3, padding=1)

    def forward(self, latent, t):
        skip = self.blocks[0](
            torch.cat([timestep_embedding(t, 48)[:, None], self.patch(latent).flatten(2).mT], 1)
            + self.pos_embed
        )
        x = self.blocks[1](skip)
        x = self.main(x) + self.lateral(skip) if self.shuffled else self.skip_linear(torch.cat([x, skip], -1))
        x = self.norm(self.blocks[2](x))[:, 1:]
        if self.shuffled:
            return self.final(F.pixel_shuffle(self.unpatch(x.mT.unflatten(2, (4, 4))), 2))
        return self.final(
            self.decoder_pred(x).view(-1, 4, 4, 2, 2, 4).permute(0, 5, 1, 3, 2, 4).reshape(-1, 4, 8, 8)
        )


def shuffle_uvit(state):
    state.split("skip_linear.weight", ["main.weight", "lateral.weight"], lambda w: w.chunk(2, 1))
    state.change("decoder_pred", lambda w: w.unflatten(0, (4, 4)).transpose(0, 1).flatten(0, 1)).change(
        "pred.weight", lambda w: w[..., None, None]
    )
    return state.rename({"skip_linear": "main", "decoder_pred": "unpatch"})


class HeadBlock(Parts):
    def __init__(self, apart):
        super().__init__(
            apart=apart,
            in_ln=nn.LayerNorm(64, 3e-4 if apart else 1e-6),
            mlp=nn.Sequential(nn.Linear(64, 64), nn.SiLU(), nn.Linear(64, 64)),
        )
        if apart:
            self.to_shift, self.to_scale, self.to_gate = (nn.Linear(64, 64) for _ in range(3))
        else:
            self.adaLN = nn.Linear(64, 192)

    def forward(self, x, c):
        shift, scale, gate = (
            (self.to_shift(c), self.to_scale(c), self.to_gate(c))
            if self.apart
            else self.adaLN(c).chunk(3, -1)
        )
        return x + gate * self.mlp(self.in_ln(x) * (1 + scale) + shift)


class DiffusionHead(Parts):
    """MAR's denoiser of one token; with `apart`, it has a layer for each modulation and another epsilon."""

    def __init__(self, apart=False):
        super().__init__(
            time=nn.Sequential(nn.Linear(32, 64), nn.SiLU(), nn.Linear(64, 64)),
            cond=nn.Linear(40, 64),
            input_proj=nn.Linear(16, 64),
        )
        self.blocks, self.final_mod, self.final = (
            repeated(3, lambda: HeadBlock(apart)),
            nn.Linear(64, 128),
            nn.Linear(64, 32),
        )

    def forward(self, x, t, z):
        c = F.silu(self.time(timestep_embedding(t, 32))[:, None] + self.cond(z))
        return self.final(
            modulate(through(self.blocks, self.input_proj(x), c), *self.final_mod(c).chunk(2, -1))
        )


PAIRS = [
    # The biases of a convolution and of the time's projection are seen only as their sum.
    Pair(
        "unet-linear-projection",
        conditional_unet,
        lambda: conditional_unet(linear=True),
        noisy(4, 8, 8, context=(5, 24)),
        unet_to_linear,
        free=r"(conv1|time_emb_proj|conv2|conv_shortcut)\.bias",
    ),
    Pair(
        "decoder-locon",
        adapted_decoder,
        decoder,
        lambda: (torch.randn(2, 4, 6, 6),),
        merge_adapters,
        free=r"(conv2|conv_shortcut)\.bias",
    ),
    Pair("auraflow-original", aura, Aura, noisy(4, 8, 8, context=(5, 24)), aura_to_original),
    Pair("policy-centred", Policy, lambda: Policy(centred=True), noisy(16, 7, context=(12,)), centre_policy),
    Pair("uvit-shuffled", UVit, lambda: UVit(shuffled=True), noisy(4, 8, 8), shuffle_uvit),
    Pair(
        "mar-epsilon",
        DiffusionHead,
        lambda: DiffusionHead(apart=True),
        noisy(6, 16, context=(6, 40)),
        lambda state: state.split("adaLN", ["to_shift", "to_scale", "to_gate"]),
        free=r"(time\.2|cond)\.bias",
        code_differs=True,
    ),
]
