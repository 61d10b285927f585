#pragma once

#include "core/diff/explain.h"
#include "core/match/evidence/fingerprint.h"
#include "core/match/evidence/tensor_link.h"
#include "core/match/structure/model_pair.h"

// Finds, by their values, the tensors of one model inside a tensor of the other.
namespace tensorgraft::matching {

/// What makes `b` of `a`, confirmed on every element; it has no summary when they are the same.
std::optional<Explanation> relate(const TensorPtr &a, const TensorPtr &b, const Context &context);

/// A method that rests on the values.
LinkMethod learnedMethod(const Explanation &explanation);

/// The links that split or unstack `whole`, or with `side` Target that fuse or stack it, from tensors among
/// `parts`, whose positions are the ids in `index`. Empty when there are none.
TensorLinks linksByPieces(const Member &whole, Side side, const std::vector<Member> &parts,
                          const FingerprintIndex &index, const Context &context);

} // namespace tensorgraft::matching
