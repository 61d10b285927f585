tensorgraft: 1
name: vit-to-mbt
former_hashes: [bfec5440125cf64c]
description: |
  A Flax ViT, into both branches of Scenic's Multimodal Bottleneck Transformer.
  Needs the MBT as target; what the source lacks stays as it is there, and the layers that it lacks are dropped.
params:
  size_change: resize_tile
  kernel_init: central          # how a 2-D patch kernel fills the frames; arp is approximate rank pooling
  frames:                       # token frames: sampled frames, or frames divided by the tubelet's depth
  spectrogram_grid:             # [time, mel] in patches
  restore_output_proj: false
  restore_pos_embed: true
  restore_input_embedding: true
  from_vit: true                # false copies by name from another MBT
  prefix:                       # where MBT sits in a larger model
  transformer_key: Transformer
choices:
  size_change: [resize_tile, resize, tile]
  kernel_init: [central, average, arp]
let:
  mbt: <f'{prefix}/' if from_vit and given('prefix') else ''>
  encoder: <mbt><transformer_key>
  # A class token has a row of its own, first in the position table.
  source_class: <int(has_source('cls'))>
  target_class: <int(has_target(f'{mbt}cls'))>

  # The position table has three copies: part 0 for video, 1 for the spectrogram, 2 for the bottleneck.
  differs: <shape(source) != shape(target)>
  tokens: <shape(target, 1) - target_class>
  frame_tokens: <tokens // frames if tokens % frames == 0 else fail(f'{tokens} tokens are not {frames} whole frames')>
  cells: <frame_tokens if part == 0 else tokens>
  rows: <isqrt(cells)>
  columns: <cells // rows if cells % rows == 0 else fail(f'{cells} tokens do not form a grid of {rows} rows')>

  # Whether the target has a layer or a tensor of this `name`, in either branch.
  in_encoder: <any(has_target(f'{encoder}/{name}{branch}/<k...>') for branch in ['', '_spectrogram'])>
  at_top: <any(has_target(f'{mbt}{name}{end}') for end in ['', '_spectrogram', '/<k...>', '_spectrogram/<k...>'])>

  deflates: <shape(source)[1:] == shape(target)>
  inflates: <shape(source) == shape(target)[1:] and shape(target, 0) != 1>
require:
  - that: has_target('<k...>')
    message: give the MBT's own checkpoint with --target
  - that: not from_vit or has_target(f'{encoder}/<k...>')
    message: the target has no encoder where `prefix` and `transformer_key` say
rules:
  - drop: output_projection/<k...>
    when: not restore_output_proj
    optional: true
  - drop: <k...>
    when: not from_vit and not has_target(k)
    optional: true
  - from: <k...>
    when: not from_vit
    optional: true
  - drop: [<name>, <name>/<k...>]
    when: name != 'Transformer' and not at_top
    optional: true
  - drop: Transformer/<name>/<k...>
    when: not in_encoder and not (name == 'posembed_input' and has_target(f'{mbt}bottleneck'))
    optional: true
  - from: <head:output_projection|pre_logits>/<k...>
    to: <mbt><head>/<k>
    optional: true

  - drop: Transformer/posembed_input/<k...>
    when: not restore_pos_embed
    optional: true
  - from: Transformer/posembed_input/pos_embedding
    to:
      - <encoder>/posembed_input/pos_embedding
      - <encoder>/posembed_input_spectrogram/pos_embedding
      - <mbt>bottleneck
    optional: true
    ops:
      - resize_pos_embed:
          grid: <spectrogram_grid if part == 1 else [rows, columns]>
          prefix_tokens: <source_class>
          mode: bilinear
          align_corners: true
          antialias: false
        when: differs and (part == 2 or size_change != 'tile')
      - tile: {dim: 1, size: <source_class + tokens>, prefix_tokens: <source_class>}
        when: differs and part != 2 and size_change != 'resize'
      - slice: {dim: 1, start: 1}
        when: differs and source_class and not target_class
      - pad: {dim: 1, before: 1, with: target}
        when: differs and target_class and not source_class

  - from: Transformer/encoderblock_<i:int>/<k...>
    to: [<encoder>/encoderblock_<i>/<k>, <encoder>/encoderblock_<i>_spectrogram/<k>]
    optional: true
  - from: Transformer/<k...>
    to: <encoder>/<k>
    optional: true

  - drop: embedding/<k...>
    when: not restore_input_embedding
    optional: true
  - from: embedding/kernel
    to: [<mbt>embedding/kernel, <mbt>embedding_spectrogram/kernel]
    optional: true
    ops:
      - deflate: {dim: 0, mode: mean}
        when: deflates
      - inflate: {dim: 0, mode: <kernel_init>}
        when: inflates
      - reshape: <shape(target)>   # any other case

  - from: <name>/<k...>
    to: [<mbt><name>/<k>, <mbt><name>_spectrogram/<k>]
    optional: true
  - from: <k...>
    to: [<mbt><k>, <mbt><k>_spectrogram]
    optional: true
  - keep: <k...>
    optional: true
