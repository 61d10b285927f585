"""More vision models in the style of code bases that the tests do not install."""

import torch
from torch import nn
from torch.nn import functional as F

from .layers import Dense, Parts, attend, chain, parameter, repeated


def convolution(inputs, outputs, size=3, stride=1, **settings):
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, **settings)


class AffineConv(Parts):
    """Caffe2's frozen batch norm: only a scale and a bias."""

    def __init__(self, inputs, outputs, size, stride=1, groups=1):
        super().__init__(
            conv=convolution(inputs, outputs, size, stride, groups=groups, bias=False),
            bn_s=parameter(outputs),
            bn_b=parameter(outputs),
        )

    def forward(self, x):
        return self.conv(x) * self.bn_s.view(1, -1, 1, 1) + self.bn_b.view(1, -1, 1, 1)


class AffineBottleneck(Parts):
    def __init__(self, inputs, inner, outputs, stride):
        super().__init__(
            branch1=AffineConv(inputs, outputs, 1, stride) if inputs != outputs else nn.Identity(),
            branch2a=AffineConv(inputs, inner, 1),
            branch2b=AffineConv(inner, inner, 3, stride, groups=4),
            branch2c=AffineConv(inner, outputs, 1),
        )

    def forward(self, x):
        return (self.branch1(x) + self.branch2c(self.branch2b(self.branch2a(x).relu()).relu())).relu()


def detectron_resnext():
    return chain(
        res_conv1=AffineConv(3, 32, 7, 2),
        relu=nn.ReLU(),
        pool1=nn.MaxPool2d(3, 2, 1),
        res2_0=AffineBottleneck(32, 32, 64, 1),
        res2_1=AffineBottleneck(64, 32, 64, 1),
        res3_0=AffineBottleneck(64, 48, 96, 2),
        pool5=nn.AdaptiveAvgPool2d(1),
        flat=nn.Flatten(),
        pred=nn.Linear(96, 10),
    )


class FlaxMixer(Parts):
    def __init__(self):
        def mlp(width, inner):
            return chain(
                Dense_0=Dense([width], [inner]), act=nn.GELU("tanh"), Dense_1=Dense([inner], [width])
            )

        def block():
            return Parts(
                LayerNorm_0=nn.LayerNorm(48, 1e-6),
                token_mixing=mlp(16, 24),
                LayerNorm_1=nn.LayerNorm(48, 1e-6),
                channel_mixing=mlp(48, 96),
            )

        super().__init__(
            stem=Parts(kernel=parameter(5, 5, 3, 48), bias=parameter(48)),
            MixerBlock=repeated(3, block),
            pre_head_layer_norm=nn.LayerNorm(48, 1e-6),
            head=Dense([48], [10]),
        )

    def forward(self, images):
        x = F.conv2d(images, self.stem.kernel.permute(3, 2, 0, 1), stride=5).permute(0, 2, 3, 1)
        x = (x + self.stem.bias).flatten(1, 2)
        for block in self.MixerBlock:
            x = x + block.token_mixing(block.LayerNorm_0(x).mT).mT
            x = x + block.channel_mixing(block.LayerNorm_1(x))
        return self.head(self.pre_head_layer_norm(x).mean(1))


class Branches(Parts):
    def __init__(self, inputs, outputs, stride):
        def branch(size):
            return chain(
                conv=convolution(inputs, outputs, size, stride, bias=False), bn=nn.BatchNorm2d(outputs)
            )

        super().__init__(
            rbr_dense=branch(3),
            rbr_1x1=branch(1),
            rbr_identity=nn.BatchNorm2d(outputs) if stride == 1 else None,
        )

    def forward(self, x):
        y = self.rbr_dense(x) + self.rbr_1x1(x)
        return F.relu(y if self.rbr_identity is None else y + self.rbr_identity(x))


def repvgg(deployed):
    def block(inputs, outputs, stride):
        if deployed:
            return chain(rbr_reparam=convolution(inputs, outputs, 3, stride), relu=nn.ReLU())
        return Branches(inputs, outputs, stride)

    stages = nn.Sequential(block(3, 32, 2), block(32, 48, 2), block(48, 48, 1))
    return chain(stages=stages, gap=nn.AdaptiveAvgPool2d(1), flat=nn.Flatten(), linear=nn.Linear(48, 10))


class Segmenter(Parts):
    def __init__(self):
        def double(inputs, outputs):
            return nn.Sequential(
                convolution(inputs, outputs, bias=False),
                nn.BatchNorm2d(outputs),
                nn.ReLU(),
                convolution(outputs, outputs, bias=False),
                nn.BatchNorm2d(outputs),
                nn.ReLU(),
            )

        super().__init__(
            inc=double(3, 32),
            down1=double(32, 48),
            down2=double(48, 64),
            up1=nn.ConvTranspose2d(64, 48, 2, 2),
            conv1=double(96, 48),
            up2=nn.ConvTranspose2d(48, 32, 2, 2),
            conv2=double(64, 32),
            outc=nn.Conv2d(32, 5, 1),
        )

    def forward(self, x):
        fine = self.inc(x)
        coarse = self.down1(F.max_pool2d(fine, 2))
        x = self.conv1(torch.cat([coarse, self.up1(self.down2(F.max_pool2d(coarse, 2)))], 1))
        return self.outc(self.conv2(torch.cat([fine, self.up2(x)], 1)))


class MedicalUnet(Parts):
    """Joins the upsampled features first, and the skipped ones after."""

    def __init__(self):
        def unit(inputs, outputs):
            return chain(
                conv=convolution(inputs, outputs, bias=False), norm=nn.BatchNorm2d(outputs), nonlin=nn.ReLU()
            )

        def stages(*sizes):
            return nn.ModuleList(nn.Sequential(unit(a, b), unit(b, b)) for a, b in sizes)

        super().__init__(
            encoder=stages((3, 32), (32, 48), (48, 64)),
            decoder=stages((96, 48), (64, 32)),
            transpconvs=nn.ModuleList(nn.ConvTranspose2d(a, b, 2, 2) for a, b in [(64, 48), (48, 32)]),
            seg_layer=nn.Conv2d(32, 5, 1),
        )

    def forward(self, x):
        skips = []
        for stage in self.encoder:
            x = stage(F.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for up, stage, skip in zip(self.transpconvs, self.decoder, skips[-2::-1], strict=True):
            x = stage(torch.cat([up(x), skip], 1))
        return self.seg_layer(x)


class Edsr(Parts):
    def __init__(self):
        super().__init__(
            head=convolution(3, 32),
            body=repeated(3, lambda: nn.Sequential(convolution(32, 32), nn.ReLU(), convolution(32, 32))),
            body_end=convolution(32, 32),
            tail=nn.Sequential(convolution(32, 128), nn.PixelShuffle(2), convolution(32, 3)),
        )

    def forward(self, image):
        x = start = self.head(image)
        for block in self.body:
            x = x + block(x) * 0.1
        return self.tail(self.body_end(x) + start)


class LastAxisConv(Parts):
    def __init__(self, inputs, outputs):
        super().__init__(kernel=parameter(3, 3, inputs, outputs), bias=parameter(outputs))

    def forward(self, x):
        return F.conv2d(x.movedim(-1, 1), self.kernel.permute(3, 2, 0, 1), self.bias, padding=1).movedim(
            1, -1
        )


class TensorFlowEdsr(Parts):
    def __init__(self):
        super().__init__(
            conv2d=nn.ModuleList(
                [
                    LastAxisConv(3, 32),
                    *(LastAxisConv(32, 32) for _ in range(7)),
                    LastAxisConv(32, 128),
                    LastAxisConv(32, 3),
                ]
            )
        )

    def forward(self, image):
        x = start = self.conv2d[0](image.movedim(1, -1))
        for index in (1, 3, 5):
            x = x + 0.1 * self.conv2d[index + 1](self.conv2d[index](x).relu())
        x = self.conv2d[8](start + self.conv2d[7](x))
        batch, height, width, _ = x.shape
        x = (
            x.reshape(batch, height, width, 2, 2, 32)
            .transpose(2, 3)
            .reshape(batch, 2 * height, 2 * width, 32)
        )
        return self.conv2d[9](x).movedim(-1, 1)


class PatchRowsVit(Parts):
    """Embeds flattened patches, channels last, with a linear layer."""

    def __init__(self):
        def layer():
            return Parts(
                norm=nn.LayerNorm(56),
                to_q=nn.Linear(56, 56),
                to_kv=nn.Linear(56, 112),
                to_out=nn.Linear(56, 56),
                net=nn.Sequential(nn.LayerNorm(56), nn.Linear(56, 96), nn.GELU(), nn.Linear(96, 56)),
            )

        super().__init__(
            to_patch=nn.Linear(48, 56),
            pos=parameter(25, 56),
            layers=repeated(2, layer),
            norm=nn.LayerNorm(56),
        )

    def forward(self, images):
        x = images.reshape(-1, 3, 5, 4, 5, 4).permute(0, 2, 4, 3, 5, 1).reshape(-1, 25, 48)
        x = self.to_patch(x) + self.pos
        for layer in self.layers:
            h = layer.norm(x)
            x = layer.to_out(attend(layer.to_q(h), *layer.to_kv(h).chunk(2, -1), 4)) + x
            x = layer.net(x) + x
        return self.norm(x)
