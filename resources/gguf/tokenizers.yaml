# Each way of splitting text that llama.cpp knows by name, with the steps of a tokenizer.json that do the same.
# The first name is written, and all are read. Of several definitions with one name, llama.cpp's own files get the
# first; ours name their variant. adds_bos and usual_ids are what llama.cpp takes where a file does not say.
pre_tokenizers:
  - model: gpt2
    names: [gpt-2, phi-2, mpt, olmo]
    pre_tokenizer: &words {type: ByteLevel, add_prefix_space: false, trim_offsets: true, use_regex: true}
    decoder: &from_bytes {type: ByteLevel, add_prefix_space: true, trim_offsets: true, use_regex: true}
  - model: gpt2
    names: [smollm, starcoder, refact, codeshell]
    pre_tokenizer: [{type: Digits, individual_digits: true}, *words]
    decoder: *from_bytes
  - model: gpt2
    names: [llama-bpe, llama3, llama-v3]
    ignore_merges: true
    adds_bos: true
    pre_tokenizer: &llama3
      - type: Split
        pattern: {Regex: '(?i:''s|''t|''re|''ve|''m|''ll|''d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+'}
        behavior: Isolated
        invert: false
      - &bytes {type: ByteLevel, add_prefix_space: false, trim_offsets: true, use_regex: false}
    decoder: *from_bytes
  - model: gpt2
    names: [dbrx, smaug-bpe]
    pre_tokenizer: *llama3
    decoder: *from_bytes
  - model: gpt2
    names: [qwen2, deepseek-r1-qwen]
    normalizer: {type: NFC}   # llama.cpp leaves this to whoever gives it the text
    pre_tokenizer: &qwen2
      - type: Split
        pattern: {Regex: '(?i:''s|''t|''re|''ve|''m|''ll|''d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+'}
        behavior: Isolated
        invert: false
      - *bytes
    decoder: *from_bytes
  - model: gpt2
    names: [qwen2]
    variant: no-normalizer
    pre_tokenizer: *qwen2
    decoder: *from_bytes
  - model: gpt2
    names: [tekken]
    ignore_merges: true
    adds_bos: true
    pre_tokenizer:
      - type: Split
        pattern: {Regex: '[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+'}
        behavior: Isolated
        invert: false
      - *bytes
    decoder: *from_bytes
  - model: gpt2
    names: [gpt-4o]
    pre_tokenizer:
      - type: Split
        pattern: {Regex: '[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:''s|''t|''re|''ve|''m|''ll|''d)?|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:''s|''t|''re|''ve|''m|''ll|''d)?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+'}
        behavior: Isolated
        invert: false
      - *bytes
    decoder: *from_bytes

  # SentencePiece's kind, which add_space_prefix marks. Its name is never read.
  - model: llama
    names: [default]
    add_space_prefix: true
    adds_bos: true
    prepends: true   # also to an added token that is normalized
    usual_ids: &usual_ids {unknown: 0, bos: 1, eos: 2}
    normalizer: [{type: Prepend, prepend: ▁}, &marks {type: Replace, pattern: {String: " "}, content: ▁}]
    decoder: &without_first_space
      - &from_pieces [{type: Replace, pattern: {String: ▁}, content: " "}, {type: ByteFallback}, {type: Fuse}]
      - {type: Strip, content: " ", start: 1, stop: 0}
  - model: llama   # the same, as transformers 5 builds it from a tokenizer.model
    names: [default]
    add_space_prefix: true
    normalizer: [*marks, {type: Replace, pattern: {Regex: '\A▁'}, content: ▁▁}]
    pre_tokenizer: &always {type: Metaspace, replacement: ▁, prepend_scheme: always, split: false}
  # llama.cpp runs these three as those above, and so adds a space where they may not: before another, and
  # after an added token. Of two with one variant, the later comes back.
  - model: llama
    names: [default]
    variant: metaspace-first
    add_space_prefix: true
    normalizer: *marks
    pre_tokenizer: &first {type: Metaspace, replacement: ▁, prepend_scheme: first, split: false}
  - model: llama
    names: [default]
    variant: metaspace-first
    add_space_prefix: true
    pre_tokenizer: *first
    decoder: *without_first_space
  - model: llama
    names: [default]
    variant: metaspace-always
    add_space_prefix: true
    pre_tokenizer: *always
    decoder: *without_first_space
  - model: llama
    names: [default]
    add_space_prefix: false
    adds_bos: true
    usual_ids: *usual_ids
    normalizer: *marks
    decoder: *from_pieces
  - model: llama
    names: [default]
    add_space_prefix: false
    normalizer: *marks
    pre_tokenizer: {type: Split, pattern: {String: " "}, behavior: MergedWithPrevious, invert: false}   # finds none
  - model: llama
    names: [default]
    add_space_prefix: false
    pre_tokenizer: {type: Metaspace, replacement: ▁, prepend_scheme: never, split: false}

# What the tokenizers library takes for a field that a step lacks.
step_defaults: {use_regex: true, invert: false, split: true}

# For vocab.json and merges.txt: the pre-tokenizer of a tokenizer_class, or without one of a model_type.
classes:
  gpt-2: ["GPT2Tokenizer*", gpt2]
  qwen2: ["Qwen2Tokenizer*", "qwen[23]", "qwen[23]_moe"]

# GGUF's roles of tokens, each with its field in tokenizer_config.json.
roles: {bos: bos_token, eos: eos_token, eot: null, eom: null, unknown: unk_token, padding: pad_token}

# Its fields that name a special token, in transformers' order.
special_fields: [bos_token, eos_token, unk_token, sep_token, pad_token, cls_token, mask_token]

# Its fields that may overrule tokenizer.json, each with the tokenizer classes, or without one the model types, for
# which they do in transformers 4. For any other, every version follows tokenizer.json.
heeded_by:
  add_prefix_space: ["LlamaTokenizer*", llama, mistral, mixtral, phi3]
  add_bos_token: &with_ends ["@(Llama|CodeLlama|Gemma|GPTNeoX|Cohere)Tokenizer*", llama, mistral, mixtral, phi3, "gemma*"]
  add_eos_token: *with_ends
# transformers 5 heeds only add_prefix_space, and only for these.
types_that_keep_their_class: [llama]

# Old files mark these as normalized, which their SentencePiece model never finds in a text at all.
untyped_tokens: ["<unk>", "<s>", "</s>"]

# Shell patterns. A token that only config.json gives a role is special if it looks so.
control_tokens: ["<|*|>", "<?(/)s>", "<@(bos|eos|pad|unk)>"]
# llama.cpp ends a generation at these, whatever the file says.
end_tokens: ["<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<end_of_turn>", "<|endoftext|>", "<|end_of_text|>"]

# Where general.name has one of the words, llama.cpp lets added tokens swallow the whitespace after them, and fails
# to load a vocabulary that lacks one of the tokens listed.
stripping:
  words: [phi3, phi-3]
  always: ["</s>"]
  never: ["<unk>", "<s>", "<|endoftext|>"]
