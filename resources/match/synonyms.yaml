# What the words in a tensor's name mean. Names are cut at punctuation, capitals and digits, put in
# lower case and freed of a plural s; then the longest phrase below is replaced by the words before its colon.
synonyms:
  attention: [attn, att, atten, mha, sa, multi head, multihead, dot product, multi head attention, mhsa, msa]
  self attention: [selfattention, selfattn]
  cross attention: [crossattention, crossattn, xattn, encoder attn, encoder attention, enc dec attention,
                    encoder decoder attention, encdec attn, src attn]
  query: [q, wq, queries]
  key: [k, wk]
  value: [v, wv, val]
  output: [o, wo, out, down, c proj, 4 h to h, fc out]
  query key value: [qkv, wqkv, c attn, w pack, in proj]
  query value key: [qvk]
  key value: [kv, wkv]
  query key: [qk]
  mlp: [ffn, ff, ffw, feed forward, feedforward, dense relu dense, dense act dense, channel mlp]
  mlp up: [intermediate]
  up: [c fc, h to 4 h, fc in, output block, ups]
  gate: [router, gating]
  gate up: [gateup, w 12, w 13]
  expert: [local expert]
  norm: [ln, bn, gn, layernorm, layer norm, layrnorm, batchnorm, batch norm, groupnorm, group norm, rmsnorm,
         rms norm, normalization, normalisation, batch normalization, layer normalization,
         group normalization, rms normalization, instance norm]
  final norm: [ln f, norm f]
  postattention: [post attention, post attn]
  pre norm: [prenorm, preln, prelayernorm]
  post norm: [postnorm, postln, postlayernorm]
  pooler norm: [fc norm]
  gain: [ls, gamma, lambda, layer scale, layerscale]
  embedding: [emb, embed, embd, embedder]
  stem: [patch, patchify]
  word: [tok, token, vocab]
  word embedding: [wte, shared]
  position: [pos, positional, posemb]
  position embedding: [wpe, posembed, abs pos]
  relative: [rel]
  bias: [bias, biases]
  type: [token type, segment]
  class: [cls, cls token, class token]
  mask: [mask token]
  distillation: [dist, distill, dist token, distillation token]
  register: [reg token, register token]
  head: [classifier, lm head, logit, score, prediction, embed out, unembed, unembedding, classification]
  pooler: [pre logit, pooled]
  downsample: [downsampling, downsampler]
  shortcut: [skip, residual, nin shortcut]
  depthwise: [dw, dwconv]
  pointwise: [pw, pwconv]
  expand: [expansion]
  excitation: [se, squeeze excite, squeeze excitation]
  encoder: [enc]
  decoder: [dec]
  vision: [visual, image, img]
  text: [txt, language]
  pyramid: [fpn, bifpn, pafpn, feature pyramid, lateral, refinenet, fusion stage, top down, topdown]
  input: [in, first, initial]
  final: [last]
  pre: [before]
  post: [after]
  linear: [dense, fc, proj, projection, lin]
  conv: [convolution, conv 1 d, conv 2 d, conv 3 d]
  layer: [block, blk, h, stage, resblock, unit, encoderblock]
  recurrent: [gru, lstm, rnn]
  transposed: [transpose, deconv, upconv, convt]

# What a name means when it is the module's whole name.
alone: {fc: head, output: head}

# Words that say little about which tensor is meant.
generic: [linear, conv, layer, model, module, net, to, c, w, feature, backbone, trunk, transformer, sequential,
          embedding]

# Two names cannot mean one tensor when they end in different `parts`, or take different words from one of the
# `exclusive` lists.
parts: [query, key, value, output, gate, up]
exclusive:
  - [attention, mlp]
  - [self, cross]
  - [encoder, decoder]
  - [vision, text, audio]
  - [class, mask, distillation, register, position, word, type]
  - [pre, post]

# Siblings that are often stored as one tensor, in the usual order.
fusions:
  - [query, key, value]
  - [key, value]
  - [query, key]
  - [gate, up]

# Siblings of these names and of one shape are a gate and its up projection.
gated:
  - [w1, w3]
  - [wi_0, wi_1]

# The usual order of siblings, for files that sort their keys. It breaks ties, and makes no link sure.
sequence: [stem, class, word, position, embedding, encoder, attention, query, key, value, cross, mlp, expand, gate,
           up, depthwise, linear, conv, layer, norm, output, downsample, shortcut, decoder, final, pooler, head]

# Words that put a layer before or after its like.
shifts: {pre: -1, input: -1, post: 1, output: 1, final: 1}

# Where a norm stands in its block: at the first of these that its name has, plus every shift.
norm_places: {cross: 20, postattention: 12, attention: 10, mlp: 30, moe: 30, output: 40, final: 40}

# Lists of convolutions that some models number from the finest resolution, and others from the coarsest. So
# are a decoder's, when they are numbered from 1.
either_direction: [up, upsample, upsampler, upsampling, transposed, pyramid]

# Endings of the classes in a config's `architectures`, by whether they have a head that can be tied to the token
# table. The first list is tried first.
classes:
  with_head: [ForCausalLM, ForMaskedLM, ForConditionalGeneration, ForSeq2SeqLM, ForPreTraining, LMHeadModel,
              DoubleHeadsModel, MTModel]
  without_head: [Model, Classification, ForQuestionAnswering, ForMultipleChoice, WithProjection]
