tensorgraft: 1
name: flax-vit-to-timm
former_hashes: [e01cff8bfed7dfd7]
description: |
  A Flax ViT, as in Google's npz files, to timm's VisionTransformer.
  With a target of another resolution, the position table is resized to fit.
params:
  grid:               # [rows, columns] of patches; needed only without a target, or when not square
  new_head: false     # leave out the classifier and any pre_logits layer, and make the target's afresh
let:
  img: <'img/' if has_source('img/embedding/kernel') else ''>   # the image tower of a two-tower model
  block: <img>Transformer/encoderblock
  leaf: <'bias' if p == 'bias' else 'weight'>
  headless: <has_target('<k...>') and not has_target('head.<p>')>   # a target without a classifier
require:
  - that: new_head or not has_source(f'{img}pre_logits/kernel')
    message: the head sits on a pre_logits layer, which timm's ViT lacks; use --set new_head=true
rules:
  - from: <img>cls
    to: cls_token
    optional: true
  - from: <img><table:Transformer/posembed_input/pos_embedding|pos_embedding>
    to: pos_embed
    expect: 1
    ops:
      - resize_pos_embed:
          grid: <grid if given('grid') else None>
          mode: bicubic
          align_corners: false
          antialias: false
        when: given('grid') or has_target('pos_embed') and shape(source) != shape(target)
  - from: <img>embedding/<p>
    to: patch_embed.proj.<leaf>
    ops:
      - rearrange: h w in out -> out in h w
        when: p == 'kernel'

  # Releases number a block's layers differently, so those numbers are captures.
  - from: <block>_<i>/LayerNorm_<n>/<p>
    to: blocks.<i>.norm<1 if n == 0 else 2>.<leaf>
  - from:
      - <block>_<i>/MultiHeadDotProductAttention_<n>/query/<p>
      - <block>_<i>/MultiHeadDotProductAttention_<n>/key/<p>
      - <block>_<i>/MultiHeadDotProductAttention_<n>/value/<p>
    to: blocks.<i>.attn.qkv.<leaf>
    ops:
      - rearrange: ... heads d -> (heads d) ...
      - concat: {dim: 0}
  - from: <block>_<i>/MultiHeadDotProductAttention_<n>/out/<p>
    to: blocks.<i>.attn.proj.<leaf>
    ops:
      - rearrange: heads d out -> out (heads d)
        when: p == 'kernel'
  - from: <block>_<i>/MlpBlock_<n>/Dense_<d>/<p>
    to: blocks.<i>.mlp.fc<d+1>.<leaf>
    ops:
      - permute: [1, 0]
        when: p == 'kernel'

  - from: <img>Transformer/encoder_norm/<p>
    to: norm.<leaf>
  - drop: [<img>head/<p>, <img>pre_logits/<p>]
    when: new_head or headless
    optional: true
  - from: <img>head/<p>
    to: head.<leaf>
    optional: true
    ops:
      - permute: [1, 0]
        when: p == 'kernel'
  - init: head.<p>
    when: new_head
    optional: true
unmatched: error
