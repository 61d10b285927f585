# How frameworks name and lay out what a layer holds.

# The last part of a key. `outputs` says at which end of a matrix or kernel the output axis lies. A leaf that is
# `plain` adds nothing to its module's name; an `affix` may also be joined to that name, as in `in_proj_weight`.
leaves:
  weight: {role: weight, outputs: first, plain: true, affix: true}
  kernel: {role: weight, outputs: last, plain: true, affix: true}
  w: {role: weight, plain: true}
  scale: {role: weight, plain: true}
  gamma: {role: weight}
  g: {role: weight, plain: true}
  embedding: {role: weight}
  embeddings: {role: weight}
  bias: {role: bias, affix: true}
  beta: {role: bias}
  offset: {role: bias}
  shift: {role: bias}
  b: {role: bias}
  running_mean: {role: mean}
  moving_mean: {role: mean}
  mean: {role: mean}
  _mean: {role: mean}
  running_var: {role: variance}
  moving_variance: {role: variance}
  var: {role: variance}
  _variance: {role: variance}
  num_batches_tracked: {role: counter}

# First segments that sort one module's tensors by kind, as Flax's collections do.
collections: [params, batch_stats]

# Endings that follow the leaf: TensorFlow's output number, and the box of a Flax NNX variable.
endings: [":0", /value, /.ATTRIBUTES/VARIABLE_VALUE]

# Keras 3 numbers a layer's variables in a group of this name. Their leaves, by how many there are:
numbered:
  group: vars
  matrix: [[kernel], [kernel, bias]]
  vector: [[scale], [gamma, beta], [beta, moving_mean, moving_variance], [gamma, beta, moving_mean, moving_variance]]

# Element orders that no shape shows. A link is in doubt when only one of its ends has such a name, in a model
# that also has a key with `beside`, if that is given. The alternative takes that end to be stored in `groups`
# (one for each head, one for each row, or a number of shards), each with a piece of the `parts` in that order.
orders:
  - names: [query_key_value, wqkv, linear_qkv, att_proj, qkv_conv]
    doubt: a fused projection of this name often interleaves q, k and v by head; if so, add deinterleave_qkv
    groups: heads
    parts: [0, 1, 2]
  - names: [qkv_proj]
    beside: mlp.fc_in
    doubt: in models with these names the fused projection is cut into shards of q, v and k
    groups: 4
    parts: [0, 2, 1]
  - names: [gate_up_proj]
    beside: gate_up_proj_bias
    doubt: in models with these names gate and up alternate along the fused axis
    groups: rows
    parts: [0, 1]

# A link between frameworks with different layouts is in doubt when its names have one of these words. The
# alternatives are other orders of the `gates`, or without those a flipped kernel.
crossings:
  recurrent:
    doubt: frameworks order the gates of a recurrent layer differently
    gates: [[1, 0, 2], [0, 2, 1, 3], [0, 2, 3, 1], [0, 3, 1, 2]]
  transposed:
    doubt: frameworks differ in whether a transposed convolution's kernel is flipped
  upsample:
    doubt: if this is a transposed convolution, frameworks differ in its channel axes and in flipping it

# How the query and key rows of a rotary model are paired, by the ending of the module's name.
rotary:
  halves: [self_attn.q_proj, self_attn.k_proj, self_attn.qkv_proj, self_attn.W_pack]
  interleaved: [attention.wq, attention.wk, attn_q, attn_k]
