#pragma once

#include "core/base/context.h"

namespace tensorgraft {

/// Tensors that belong together by their names, but whose shapes differ for one reason.
struct Mismatch {
    /// "width 768 against 512 throughout: a different model size".
    std::string cause;
    std::vector<std::string> sourceKeys;
    std::vector<std::string> targetKeys;
};

namespace matching {

struct Layer;
struct Pairing;

/// Whether the target is the last layer of a model with another number of classes.
bool isNewHead(const Layer &from, const Layer &to);

/// Groups the pairings by what their shapes have in common.
std::vector<Mismatch> mismatchesOf(const std::vector<Pairing> &pairings, const Context &context);

} // namespace matching
} // namespace tensorgraft
