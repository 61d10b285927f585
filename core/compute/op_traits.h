#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tensorgraft::compute {

/// What an op's schema says about memory.
struct OpTraits {
    /// The arguments that it changes.
    std::vector<std::string> written;
    /// For each of its returns, of which a list is one: the argument whose memory it may share, or nothing.
    std::vector<std::string> shared;
    /// The op that takes the same arguments and changes none, if there is one.
    std::string functionalTwin;
};

/// Our one op of our own: a copy of `self`, in which a view has the elements of `written`. The view is result
/// number `result` of the op `view`, which takes `self` and the remaining arguments.
constexpr std::string_view writeThroughOp = "tensorgraft.write_through.default";

/// "add_" of "aten.add_.Tensor".
constexpr std::string_view baseNameOf(std::string_view op)
{
    op.remove_prefix(op.find('.') + 1);
    return op.substr(0, op.find('.'));
}

} // namespace tensorgraft::compute
