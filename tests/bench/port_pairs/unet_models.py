"""U-Nets and an autoencoder in the style of latent-diffusion and guided-diffusion."""

import torch
from torch import nn
from torch.nn import functional as F

from .layers import Parts, attend, chain, projection, repeated, through, timestep_embedding


def conv(inputs, outputs):
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def group_norm(width, eps=1e-5, groups=8):
    return nn.GroupNorm(groups, width, eps)


def upsample(width):
    return chain(nearest=nn.Upsample(scale_factor=2), conv=conv(width, width))


class ResBlock(Parts):
    def __init__(self, inputs, outputs, modulates):
        super().__init__(
            in_layers=nn.Sequential(group_norm(inputs), nn.SiLU(), conv(inputs, outputs)),
            emb_layers=nn.Sequential(nn.SiLU(), nn.Linear(128, 2 * outputs if modulates else outputs)),
            out_layers=nn.ModuleList([group_norm(outputs), nn.SiLU(), nn.Dropout(), conv(outputs, outputs)]),
            skip_connection=nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1),
            modulates=modulates,
        )

    def forward(self, x, time):
        y, time = self.in_layers(x), self.emb_layers(time)[..., None, None]
        norm, *rest = self.out_layers
        if self.modulates:
            scale, shift = time.chunk(2, 1)
            y = norm(y) * (1 + scale) + shift
        else:
            y = norm(y + time)
        return self.skip_connection(x) + through(rest, y)


class CrossAttention(Parts):
    def __init__(self, width, context):
        super().__init__(
            to_q=projection(width, width),
            to_k=projection(context, width),
            to_v=projection(context, width),
            to_out=nn.Sequential(nn.Linear(width, width)),
        )

    def forward(self, x, context):
        return self.to_out(attend(self.to_q(x), self.to_k(context), self.to_v(context), 4))


class Geglu(Parts):
    def forward(self, x):
        value, gate = self.proj(x).chunk(2, -1)
        return value * F.gelu(gate)


class TransformerBlock(Parts):
    def __init__(self, width):
        net = nn.Sequential(
            Geglu(proj=nn.Linear(width, 8 * width)), nn.Dropout(), nn.Linear(4 * width, width)
        )
        super().__init__(
            attn1=CrossAttention(width, width),
            ff=chain(net=net),
            attn2=CrossAttention(width, 24),
            **{f"norm{number}": nn.LayerNorm(width) for number in (1, 2, 3)},
        )

    def forward(self, x, context):
        y = self.norm1(x)
        x = self.attn1(y, y) + x
        x = self.attn2(self.norm2(x), context) + x
        return self.ff(self.norm3(x)) + x


class SpatialTransformer(Parts):
    def __init__(self, width):
        super().__init__(
            norm=group_norm(width, 1e-6),
            proj_in=nn.Conv2d(width, width, 1),
            transformer_blocks=nn.ModuleList([TransformerBlock(width)]),
            proj_out=nn.Conv2d(width, width, 1),
        )

    def forward(self, x, context):
        y = through(self.transformer_blocks, self.proj_in(self.norm(x)).flatten(2).mT, context)
        return self.proj_out(y.mT.reshape(x.shape)) + x


class HeadMajorAttention(Parts):
    def __init__(self, width):
        super().__init__(
            norm=group_norm(width), qkv=nn.Conv1d(width, 3 * width, 1), proj_out=nn.Conv1d(width, width, 1)
        )

    def forward(self, x):
        flat = x.flatten(2)
        q, k, v = self.qkv(self.norm(flat)).reshape(-1, 3 * 16, flat.shape[-1]).split(16, 1)
        shares = torch.einsum("bct,bcs->bts", q * 0.5, k * 0.5).softmax(-1)
        return x + self.proj_out(torch.einsum("bts,bcs->bct", shares, v).reshape(flat.shape)).view(x.shape)


class Stage(nn.Sequential):
    def forward(self, x, time, context):
        for layer in self:
            if isinstance(layer, ResBlock):
                x = layer(x, time)
            else:
                x = layer(x, context) if isinstance(layer, SpatialTransformer) else layer(x)
        return x


class Unet(Parts):
    """Two levels, of which the one of width `attends_at` has attention."""

    def __init__(self, channels, attention, attends_at, modulates):
        def block(inputs, outputs):
            return [
                ResBlock(inputs, outputs, modulates),
                *([attention(outputs)] if outputs == attends_at else []),
            ]

        down = [[conv(channels, 32)], block(32, 32), [chain(op=nn.Conv2d(32, 32, 3, 2, 1))], block(32, 64)]
        up = [block(128, 64), [*block(96, 64), upsample(64)], block(96, 32), block(64, 32)]
        super().__init__(
            time_embed=nn.Sequential(nn.Linear(32, 128), nn.SiLU(), nn.Linear(128, 128)),
            input_blocks=nn.ModuleList(Stage(*layers) for layers in down),
            middle_block=Stage(ResBlock(64, 64, modulates), attention(64), ResBlock(64, 64, modulates)),
            output_blocks=nn.ModuleList(Stage(*layers) for layers in up),
            out=nn.Sequential(group_norm(32), nn.SiLU(), conv(32, channels)),
        )

    def forward(self, x, timesteps, context=None):
        time, skips = self.time_embed(timestep_embedding(timesteps, 32)), []
        for stage in self.input_blocks:
            x = stage(x, time, context)
            skips.append(x)
        x = self.middle_block(x, time, context)
        for stage in self.output_blocks:
            x = stage(torch.cat([x, skips.pop()], 1), time, context)
        return self.out(x)


def swish(x):
    return x * x.sigmoid()


class VaeBlock(Parts):
    def __init__(self, inputs, outputs, groups=8):
        super().__init__(
            norm1=group_norm(inputs, 1e-6, groups),
            conv1=conv(inputs, outputs),
            norm2=group_norm(outputs, 1e-6, groups),
            conv2=conv(outputs, outputs),
            nin_shortcut=nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1),
        )

    def forward(self, x):
        y = self.conv2(swish(self.norm2(self.conv1(swish(self.norm1(x))))))
        return self.nin_shortcut(x) + y


class VaeAttention(Parts):
    def __init__(self, groups=8):
        layers = {name: nn.Conv2d(64, 64, 1) for name in ("q", "k", "v", "proj_out")}
        super().__init__(norm=group_norm(64, 1e-6, groups), **layers)

    def forward(self, x):
        y = self.norm(x)
        q, k, v = (layer(y).flatten(2) for layer in (self.q, self.k, self.v))
        return x + self.proj_out(torch.bmm(v, (torch.bmm(q.mT, k) / 8).softmax(2).mT).view(x.shape))


def vae_middle():
    return chain(block_1=VaeBlock(64, 64), attn_1=VaeAttention(), block_2=VaeBlock(64, 64))


class VaeDecoder(Parts):
    def __init__(self):
        fine = chain(block=nn.Sequential(VaeBlock(64, 32), VaeBlock(32, 32)))
        coarse = chain(block=nn.Sequential(*repeated(2, lambda: VaeBlock(64, 64))), upsample=upsample(64))
        super().__init__(
            conv_in=conv(4, 64),
            mid=vae_middle(),
            up=nn.ModuleList([fine, coarse]),
            norm_out=group_norm(32, 1e-6),
            conv_out=conv(32, 3),
        )

    def forward(self, z):
        x = self.up[0](self.up[1](self.mid(self.conv_in(z))))
        return self.conv_out(swish(self.norm_out(x)))


class Autoencoder(Parts):
    def __init__(self):
        downsample = chain(pad=nn.ZeroPad2d((0, 1, 0, 1)), conv=nn.Conv2d(32, 32, 3, 2))
        encoder = chain(
            conv_in=conv(3, 32),
            down=nn.Sequential(
                chain(block=nn.Sequential(VaeBlock(32, 32)), downsample=downsample),
                chain(block=nn.Sequential(VaeBlock(32, 64))),
            ),
            mid=vae_middle(),
            norm_out=group_norm(64, 1e-6),
            act=nn.SiLU(),
            conv_out=conv(64, 8),
        )
        super().__init__(
            encoder=encoder,
            decoder=VaeDecoder(),
            quant_conv=nn.Conv2d(8, 8, 1),
            post_quant_conv=nn.Conv2d(4, 4, 1),
        )

    def forward(self, image):
        mean, log_variance = self.quant_conv(self.encoder(image)).chunk(2, 1)
        return self.decoder(self.post_quant_conv(mean)), mean, log_variance.clamp(-30, 20)
