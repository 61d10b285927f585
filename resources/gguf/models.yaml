# The built-in recipe that makes a GGUF file of each model_type, and that for each architecture on the way back.
to_gguf:
  llama-to-gguf: [llama, mistral, mixtral, qwen2, qwen2_moe, qwen3, qwen3_moe, gemma2, gemma3, gemma3_text, phi3]
  gpt2-to-gguf: [gpt2]
from_gguf:
  gguf-to-llama: [llama, qwen2, qwen2moe, qwen3, qwen3moe, gemma2, gemma3, phi3]
  gguf-to-gpt2: [gpt2]

# Architectures whose blocks all compute alike, so that a file may lose some.
with_like_blocks: [llama, qwen2, qwen2moe, qwen3, qwen3moe, phi3, gpt2]

# The rest are shell patterns. Matrices that llama.cpp's own files keep in float32, as they do all vectors:
float32_tensors: ["*.ffn_gate_inp.weight", "*.ffn_gate_inp_shexp.weight", position_embd.weight, token_types.weight,
                  "*.ssm_conv1d.weight", "*.ssm_a", "*norm.weight"]

# llama.cpp refuses an entry of another type, and the text 10000 does not show which is meant.
text_entries: ["tensorgraft.*", "tokenizer.chat_template", "tokenizer.chat_template.*",
               "general.*@(architecture|name|author|version|organization|finetune|description|size_label|license|url|uuid|doi)"]
real_entries: ["*_epsilon", "*_softcapping", "*.rope.freq_base*", "*.rope.scale_linear", "*.rope.scaling.*factor",
               "*.rope.scaling.yarn_*", "*_scale", "*.attention.@(scale|clamp_kqv|max_alibi_bias)",
               "general.sampling.@(temp|top_p|min_p|penalty_repeat|xtc_*|mirostat_*)"]
