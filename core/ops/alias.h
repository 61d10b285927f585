#pragma once

#include "core/tensor/derived.h"

namespace tensorgraft {

/// The values of another tensor, for a subclass that remembers how they are made.
class Alias : public Derived {
public:
    explicit Alias(const TensorPtr &values) : Derived(values->dtype(), values->shape(), {values}, {})
    {
        passLargeReads(*values, 0);
    }

private:
    void evaluate(std::int64_t first, std::int64_t count, std::byte *out, const Context &context) const final
    {
        input()->read(first, count, out, context);
    }
};

} // namespace tensorgraft
