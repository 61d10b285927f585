#pragma once

#include "core/base/error.h"
#include "core/recipe/functions.h"

namespace tensorgraft {

/// Bounds the work of one expression together with those that its names stand for. Per thread,
/// because a Scope starts those evaluations by itself.
class Budget {
public:
    Budget()
    {
        if (s_depth == 0)
            s_spent = 0;
        if (s_depth == maxDepth)
            throw Error("the expression nests too deeply");
        ++s_depth;
    }
    Budget(const Budget &) = delete;
    Budget &operator=(const Budget &) = delete;
    ~Budget() { --s_depth; }

    static void spend(std::int64_t amount)
    {
        s_spent += amount;
        if (s_spent > 5 * maxValueLength)
            throw Error("the expression takes too much time or memory");
    }

private:
    static constexpr int maxDepth = 150;
    static inline thread_local int s_depth = 0;
    static inline thread_local std::int64_t s_spent = 0;
};

} // namespace tensorgraft
