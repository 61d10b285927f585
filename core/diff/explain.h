#pragma once

#include "core/recipe/recipe.h"
#include "core/tensor/tensor.h"

namespace tensorgraft {

struct Difference;

/// What was done to one tensor to get another. It holds for every element.
struct Explanation {
    enum class Kind {
        Transposed,
        Reordered,
        Reshaped,
        Extended,
        Scaled,
        Offset,
        Cast,
        Renamed,
        Rows,
        Columns,
        LowRank
    };

    /// Where several things were done, the first of them in the order above.
    Kind kind = Kind::Cast;
    /// "transposed, then scaled by 0.125".
    std::string summary;
    /// For scripts: `order`, `pattern`, `factor`; listed in docs/diff.md.
    Value::Map details;
    /// They turn A into B. Empty for a plain rename, and where A lost precision that no op restores.
    std::vector<OpStep> ops;
    /// Whether the ops are sure to give B bit for bit; otherwise they give it to rounding.
    bool exact = true;

    /// Whether it tells where or how the values moved, which no op can repeat.
    bool isMovement() const { return kind >= Kind::Rows; }
    /// That of the difference, where it is low; otherwise 0.
    std::int64_t lowRank() const;

    /// Goes on with what `next` does.
    void append(const Explanation &next);
};

/// "transposed".
std::string_view kindName(Explanation::Kind kind);

/// Looks for a transposition, a reshape, an order of rows or added rows, each alone or followed by a scale,
/// an offset or a cast. Empty when the tensors are the same, when nothing fits, as with training noise, and
/// when either holds no real numbers. Streams on the calling thread, and drops most guesses after a few
/// elements. `measured` is their difference, where that is at hand; it saves a pass.
std::optional<Explanation> explain(const TensorPtr &a, const TensorPtr &b, const Context &context = {},
                                   const Difference *measured = nullptr);

} // namespace tensorgraft
