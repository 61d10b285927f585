#pragma once

#include "core/tensor/dtype.h"
#include "core/tensor/shape.h"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// A model's code as torch.export records it. As in module.h, only what headers define can be used.
namespace tensorgraft::compute {

/// A position in Graph::values.
using ValueId = std::int32_t;

/// What an op is given for one argument.
struct Operand {
    enum class Kind { None, Bool, Integer, Real, Text, DType, Layout, MemoryFormat, Device, Value, List };

    Kind kind = Kind::None;
    /// Also a Bool, a ValueId, one of our DTypes, or c10's number of a layout or a memory format.
    std::int64_t integer = 0;
    double real = 0;
    std::string text;
    std::vector<Operand> items;

    static Operand of(ValueId value) { return {Kind::Value, value}; }
    static Operand whole(std::int64_t number) { return {Kind::Integer, number}; }
    static Operand number(double number) { return {Kind::Real, 0, number}; }

    bool operator==(const Operand &) const = default;

    /// Calls `action` with each ValueId in it, in order.
    template <typename Action>
    void forEachValue(const Action &action) const
    {
        if (kind == Kind::Value)
            action(static_cast<ValueId>(integer));
        for (const Operand &item : items)
            item.forEachValue(action);
    }
};

struct GraphNode {
    struct Argument {
        /// As the op's schema has it.
        std::string name;
        Operand operand;

        bool operator==(const Argument &) const = default;
    };
    /// One side of a `torch.cond`.
    struct Branch {
        /// A bool tensor of one element.
        ValueId condition = 0;
        bool isTrue = true;

        bool operator==(const Branch &) const = default;
    };

    /// "aten.linear.default", "aten.add.Tensor", or for arithmetic on sizes "operator.add".
    std::string op;
    /// Those left out have their defaults.
    std::vector<Argument> arguments;
    /// A list of tensors has one for each of them.
    std::vector<ValueId> results;
    /// The innermost module that calls it: "blocks.0.attn.qkv".
    std::string module;
    /// Under `torch.no_grad()` in the model's code.
    bool isWithoutGradients = false;
    /// Under `torch.autocast` to this dtype.
    std::optional<DType> autocast;
    /// The innermost that it is in. Its results leave that only through a `condOp`.
    std::optional<Branch> branch;

    bool operator==(const GraphNode &) const = default;

    const Operand *find(std::string_view name) const
    {
        for (const Argument &argument : arguments) {
            if (argument.name == name)
                return &argument.operand;
        }
        return nullptr;
    }
    template <typename Action>
    void forEachInput(const Action &action) const
    {
        for (const Argument &argument : arguments)
            argument.operand.forEachValue(action);
    }
};

struct GraphValue {
    std::string name;
    /// False for a size, a number or None.
    bool isTensor = true;
    DType dtype = DType::Float32;
    /// A size that depends on the inputs is -1.
    Shape shape;
    /// As it was for the example inputs. A size that depends on their values is still -1.
    Shape exportedShape;
    /// How it lay in memory then, which decides whether a reshape of it is a view.
    std::optional<bool> isContiguous;
};

/// Flat: each value is made once, before it is used.
struct Graph {
    /// A tensor that the model holds.
    struct Stored {
        /// A Buffer is in the state dict, and a Constant is not.
        enum class Kind { Parameter, Buffer, Constant };

        std::string key;
        Kind kind = Kind::Parameter;
        ValueId value = 0;
    };
    /// A tensor that goes in or comes out, named by its path through tuples and dicts, joined by `/`. An
    /// input's path starts with its argument of `forward`; a bare output has no name.
    struct Port {
        std::string name;
        ValueId value = 0;
    };

    /// The graph holds only while this size of an input stays in [least, most].
    struct SizeRange {
        ValueId value = 0;
        std::size_t axis = 0;
        std::int64_t least = 0;
        std::int64_t most = 0;
    };

    std::vector<GraphValue> values;
    std::vector<GraphNode> nodes;
    std::vector<Stored> stored;
    std::vector<Port> inputs;
    std::vector<Port> outputs;
    std::vector<SizeRange> sizeRanges;
};

} // namespace tensorgraft::compute
