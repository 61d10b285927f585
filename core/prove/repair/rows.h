#pragma once

#include "core/prove/trace/terms.h"

#include <span>

namespace tensorgraft::proving {

/// A position along the first axis of a term.
struct Row {
    const Term *source;
    std::int64_t index;
};

/// These rows in this order, by slices, reshapes and joins. None where they follow no such pattern, or the
/// sources differ in their other axes.
std::optional<Term> gathered(std::span<const Row> rows);

Term withAxisFirst(const Term &term, std::size_t axis);
/// `value` has the shape of `laidOut`, which only moves the elements of a tensor of the shape `stored`. The
/// result has those of `value` in that tensor's places.
Term storedLike(Term value, const Term &laidOut, const Shape &stored);

} // namespace tensorgraft::proving
