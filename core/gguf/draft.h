#pragma once

#include "core/formats/gguf/entries.h"
#include "core/plan/plan.h"

namespace tensorgraft::gguf {

constexpr const char *architectureKey = "general.architecture";
constexpr const char *embeddingKey = "token_embd.weight";

/// A GGUF file in the making.
struct FileDraft {
    Entries entries;
    /// By their names in the file. None lacks its tensor.
    std::vector<PlannedTensor> tensors;

    /// With `{arch}` at its start replaced by the architecture.
    std::string entryName(const std::string &name) const;
    /// Zero when it is absent.
    std::int64_t count(const std::string &name) const;
    /// Null when it is absent.
    const Tensor *find(std::string_view key) const;
};

/// The tensors of a plan's `output`, one map of whole keys. Weights that are stored in parts are decoded.
std::vector<PlannedTensor> plainTensorsOf(const Plan &plan, const Checkpoint &output);

/// One map of the tensors, with `native` at its top.
Contents contentsOf(const std::vector<PlannedTensor> &tensors, NativePtr native = {});

} // namespace tensorgraft::gguf
