# How frameworks name and lay out what a layer holds.

# The last part of a key. `outputs` says at which end of a matrix or kernel the output axis lies. A leaf that is
# `plain` adds nothing to its module's name; an `affix` may also be joined to that name, as in `in_proj_weight`.
leaves:
  weight: {role: weight, outputs: first, plain: true, affix: true}
  kernel: {role: weight, outputs: last, plain: true, affix: true}
  matmul: {role: weight, outputs: last, plain: true}  # stands for the right factor of a product in a graph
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
# alternatives are other orders of the `gates`. This is for the cells that `recurrent` below does not know.
crossings:
  recurrent:
    doubt: frameworks order the gates of a recurrent layer differently
    gates: [[1, 0, 2], [0, 2, 1, 3], [0, 2, 3, 1], [0, 3, 1, 2]]

# How the query and key rows of a rotary model are paired, by the ending of the module's name.
rotary:
  halves: [self_attn.q_proj, self_attn.k_proj, self_attn.qkv_proj, self_attn.W_pack]
  interleaved: [attention.wq, attention.wk, attn_q, attn_k]

# Recurrent cells. A cell has an input and a hidden kernel, each with one block for each gate, and biases.
recurrent:
  # The gates of each kind of cell, and how a cell with a layer for each gate may spell them.
  kinds:
    LSTM:
      input: [i, in, input]
      forget: [f, forget]
      candidate: [g, c, j, cell, cand, candidate, new, memory, ctilde, cellcandidate, candidatecell]
      output: [o, out, output]
    GRU:
      reset: [r, reset]
      update: [z, u, update]
      candidate: [n, h, c, g, new, cand, candidate, hidden, htilde]
    RNN:
      candidate: []
  # Such a name also says which kernel it is, unless one reads both, and may have any of the `filler` words.
  sides:
    - [i, x, w, ih, in, input]
    - [h, u, r, v, hh, hid, hidden, rec, recurrent, state]
  filler: [weight, weights, kernel, bias, linear, lin, fc, dense, proj, layer, gate, gates, to]
  # A GRU with these layers is Flax's, or follows torch's formulas.
  formula: [ir, iz, in, hr, hz, hn]
  # Words in a cell's name that give its direction, and those that tell no cell from another.
  backward: [backward, reverse, reversed, bwd, bw, rev]
  generic: [forward, fwd, fw, recurrent, cell, bidirectional, l, optimized, simple, stacked, param]
  # Cells that fuse their gates, by the endings of the keys. One bias may hold both, the input's first. Without
  # `orders`, the gates are taken to be in the order of `kinds`, with a doubt. `within` is a word that the cell's
  # own name must have. `reset_first` is for a GRU that resets the state before the product: `always`, or when it
  # has `one_bias`. `directions` are stacked along a first axis.
  fused:
    - kernels: [weight_ih, weight_hh]  # torch, which may add `_l0` and `_reverse`
      biases: [bias_ih, bias_hh]
      outputs: first
      orders: [[input, forget, candidate, output], [reset, update, candidate], [candidate]]
    - kernels: [kernel, recurrent_kernel]  # Keras 2
      biases: [bias]
      outputs: last
      orders: [[input, forget, candidate, output], [update, reset, candidate], [candidate]]
      reset_first: one_bias
    - kernels: [vars.0, vars.1]  # Keras 3
      biases: [vars.2]
      within: cell
      outputs: last
      orders: [[input, forget, candidate, output], [update, reset, candidate], [candidate]]
      reset_first: one_bias
    - kernels: [dense_i.kernel, dense_h.kernel]  # Flax NNX
      biases: [dense_i.bias, dense_h.bias]
      outputs: last
      orders: [[input, forget, candidate, output], [reset, update, candidate], [candidate]]
    - kernels: [i.kernel, h.kernel]  # Flax linen's SimpleCell
      biases: [i.bias, h.bias]
      outputs: last
      orders: [[candidate]]
    - kernels: [graph_input, graph_hidden]  # ONNX, under the names that stand for its operators' inputs
      biases: [graph_biases]
      outputs: first
      directions: true
      orders: [[input, output, forget, candidate], [update, reset, candidate], [candidate]]
    - kernels: [graph_input_reset_first, graph_hidden_reset_first]
      biases: [graph_biases_reset_first]
      outputs: first
      directions: true
      orders: [[update, reset, candidate]]
      reset_first: always
    - {kernels: [ih.weight, hh.weight], biases: [ih.bias, hh.bias], outputs: first}
    - {kernels: [i2h.weight, h2h.weight], biases: [i2h.bias, h2h.bias], outputs: first}
    - {kernels: [x2h.weight, h2h.weight], biases: [x2h.bias, h2h.bias], outputs: first}
    - {kernels: [i2h_weight, h2h_weight], biases: [i2h_bias, h2h_bias], outputs: first}

# A transposed convolution is stored like an ordinary one with its channel axes swapped, and Flax, unless told
# otherwise, swaps them back and flips the window. A model is Keras's or Flax's by its format, or by a kernel's key.
transposed:
  keras: {formats: [keras], keys: [/vars/, ":0", 1d_transpose, 2d_transpose, 3d_transpose]}
  flax: {formats: [flax, orbax, t5x], keys: [params/, params., kernel/value, Conv_, ConvTranspose_]}
  # With equal channel counts only names tell. The frameworks name an ordinary one so, and then a number:
  ordinary: [Conv_, conv1d, conv2d, conv3d]
  # Otherwise it is in doubt if its window is even, if its name has a `suspect` word, or if it has no `usual` one.
  suspect: [up, ups, upsample, upsampler, upsampling, upscale, resize, unpool]
  usual: [conv, depthwise, pointwise, downsample, shortcut, stem]

# A tensor whose name has one of these `names`, as one word or several, may hold its blocks in any order.
# The link is in doubt when its ends are named differently, unless both list the same `parts` in the same order.
# `gated` also takes a layer with twice the outputs that the next one reads, and `in_norm` a matrix inside a norm.
blocks:
  - names: [gateup, upgate]
    gated: true
    parts: [gate, up]
    doubt: it seems to hold a gate and the values that it gates, and the names do not say which half is which
    orders: [[1, 0]]
  - names: [adaln, adanorm, adagn, adain, modulation, film, scaleshift, shiftscale, gammabeta]
    in_norm: true
    parts: [scale, shift]
    doubt: it seems to hold scales and shifts, and the names do not say in which order
    orders: [[1, 0], [1, 0, 2], [0, 2, 1], [1, 2, 0], [2, 0, 1], [2, 1, 0], [1, 0, 3, 2], [0, 2, 1, 3],
             [1, 0, 2, 4, 3, 5], [0, 2, 1, 3, 5, 4], [1, 2, 0, 4, 5, 3], [2, 0, 1, 5, 3, 4], [2, 1, 0, 5, 4, 3],
             [3, 4, 5, 0, 1, 2], [0, 3, 1, 4, 2, 5], [0, 2, 4, 1, 3, 5], [1, 0, 2, 4, 3, 5, 7, 6, 8]]
  - names: [ih, hh, ihl, hhl, recurrent, i2h, x2h, h2h]
    doubt: it seems to hold the gates of a recurrent layer, and the names do not say in which order
    orders: [[1, 0, 2], [0, 2, 1, 3], [0, 2, 3, 1], [0, 3, 1, 2]]

# Values of a config's `model_type` whose fused q, k and v are stored head by head, though the name is a usual one.
by_head: [gpt_bigcode]

# Those whose norms store their weight less one although they have a bias. Elsewhere only norms without one do.
offset_beside_bias: [nemotron, videoprism, videoprism_text_model, videoprism_vision_model]

# Tables of `[heads, distances]`, with a bias for each distance along two axes.
distance_tables: [attention_biases]

# Exporters make up names with one of these in them, and names that are a number or end in `_` and one.
made_up: ["::", _output_, ReadVariableOp]
