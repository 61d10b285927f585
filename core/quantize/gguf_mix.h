#pragma once

#include "core/quantize/ggml_blocks.h"

namespace tensorgraft {

/// A tensor by its name in GGUF. The shape is row-major, so a row is its last axis.
struct MixTensor {
    std::string name;
    Shape shape;
};

/// From the metadata: `general.architecture`, and that architecture's `block_count`, `expert_count`,
/// `attention.head_count` and `attention.head_count_kv`. Zero for what it lacks.
struct MixFacts {
    std::string architecture;
    std::int64_t blockCount = 0;
    std::int64_t expertCount = 0;
    std::int64_t headCount = 0;
    std::int64_t keyValueHeadCount = 0;
};

struct GgufMix {
    /// For `general.file_type` and `general.quantization_version`.
    std::uint32_t fileType = 0;
    std::uint32_t quantizationVersion = 2;
    /// For each tensor; nothing for one that stays as it is in a file that is not quantised.
    std::vector<std::optional<GgmlType>> types;
};

/// `q8_0`, `q4_k_m` and so on.
std::vector<std::string> ggufMixNames();

/// The types that llama-quantize gives all `tensors` of a file, in any order; resources/gguf_mixes.json has
/// the rules. `name` is in either case. Throws Error for an unknown one.
GgufMix ggufMix(std::string_view name, const std::vector<MixTensor> &tensors, const MixFacts &facts);

} // namespace tensorgraft
