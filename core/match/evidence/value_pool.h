#pragma once

#include "core/match/evidence/fingerprint.h"
#include "core/match/evidence/tensor_link.h"
#include "core/match/structure/model_pair.h"

namespace tensorgraft::matching {

/// One model's tensors that can be read as numbers, with the fingerprints that have been taken. A tensor's id
/// is its position in `members`.
struct ValuePool {
    std::vector<Member> members;
    std::vector<std::optional<Fingerprint>> prints;

    ValuePool(const LayerTree &tree, const KeySet &taken);

    std::int64_t countOf(std::size_t id) const { return members[id].tensor->count(); }
    /// Takes the fingerprints that are lacking, and returns the tensors that are not constant.
    std::vector<std::size_t> varied(std::vector<std::size_t> ids, const Context &context);
    FingerprintIndex indexOf(const std::vector<std::size_t> &ids) const;
};

/// By side.
using ValuePools = std::array<ValuePool, 2>;
using Ids = std::array<std::vector<std::size_t>, 2>;

/// Calls `find` for each id, on all cores, and gathers the links in order.
TensorLinks gather(const std::vector<std::size_t> &ids, const std::function<TensorLinks(std::size_t)> &find,
                   const Context &context);

/// A link for each source that gives a target's values. The fingerprints of all `ids` must have been taken.
TensorLinks wholeLinks(const ValuePools &pools, const Ids &ids, const Context &context);

} // namespace tensorgraft::matching
