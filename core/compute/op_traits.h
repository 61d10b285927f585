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

/// Our own op: a copy of `self`, in which a view has the elements of `written`. The view is result
/// number `result` of the op `view`, which takes `self` and the remaining arguments.
constexpr std::string_view writeThroughOp = "tensorgraft.write_through.default";
/// Our own op, for each result of a `torch.cond`: `self` if the one element of `condition` is true, or else
/// `other`. Unlike torch's `where`, it takes either whole, so their shapes may differ.
constexpr std::string_view condOp = "tensorgraft.where.default";

/// "add_" of "aten.add_.Tensor".
constexpr std::string_view baseNameOf(std::string_view op)
{
    op.remove_prefix(op.find('.') + 1);
    return op.substr(0, op.find('.'));
}

} // namespace tensorgraft::compute
