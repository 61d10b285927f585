#pragma once

#include "core/base/diagnostic.h"
#include "core/base/value.h"
#include "core/tensor/tensor.h"

namespace tensorgraft {

struct OpArgument {
    enum class Type { Integer, Number, Boolean, Text, Integers, Any };

    std::string_view name;
    /// For Integers, a single integer is taken as a list of one.
    Type type;
    std::string_view description;
    /// Null when there is none: the argument is then required, or the op settles it itself.
    Value fallback;
    bool required = false;
    /// For Text, the words allowed; empty allows any.
    std::vector<std::string> choices;
};

/// One use of an op, with its placeholders evaluated. No tensor data is read while it is applied.
struct OpCall {
    Tensors inputs;
    /// A map, with types checked and fallbacks filled in. Arguments left out are absent.
    Value arguments;
    /// What the result must look like, one for each output, when that is known; otherwise empty.
    /// Going forward these are the target's tensors, which later ops may still stand before.
    /// In reverse they are what the op took when it ran forward, and only their shape and dtype count.
    Tensors targets;
    /// How many tensors the rule needs from the op: the number of its `to`, or in reverse of its `from`.
    /// Zero when the op is used with `over` and decides that itself.
    std::size_t outputCount = 1;
    /// The key being made, or the first source key when that is not known yet.
    std::string key;
    /// The recipe's.
    std::int64_t seed = 0;
    /// The planner adds the key and the line. An op that cannot make its result throws instead.
    std::function<void(const Diagnostic &)> tell;

    const TensorPtr &input() const { return inputs.front(); }
    /// The first of `targets`, or null.
    TensorPtr target() const { return targets.empty() ? nullptr : targets.front(); }

    bool has(std::string_view name) const { return arguments.find(name) != nullptr; }
    /// Each throws Error, asking for the argument, when it is absent.
    const Value &argument(std::string_view name) const;
    std::int64_t integer(std::string_view name) const { return argument(name).asInteger(); }
    double number(std::string_view name) const { return argument(name).asNumber(); }
    bool flag(std::string_view name) const { return argument(name).asBool(); }
    const std::string &text(std::string_view name) const { return argument(name).asText(); }
    std::vector<std::int64_t> integers(std::string_view name) const { return argument(name).asIntegers(); }
    /// An argument that names an axis of the first input.
    std::size_t axis(std::string_view name = "dim") const
    {
        return resolveAxis(integer(name), input()->rank());
    }
    /// target(), for an inverse that cannot do without it; throws Error, asking for `--target ORIGINAL`.
    const Tensor &original() const;
};

/// Everything about one op. The planner, the window's forms and docs/ops.md all come from this.
/// Each file `core/ops/catalog/some_name.cpp` defines `Op someNameOp()`, and the build lists it.
struct Op {
    enum class Group { MoveElements, MakeValues, Adapt, Arithmetic };
    enum class Arity {
        /// One tensor to one. A rule that holds several applies it to each.
        Each,
        /// All the tensors that the rule holds, to one.
        Join,
        /// One tensor to several.
        Split,
    };
    /// Shown in the reference, and run by the tests: `step` turns tensors of these shapes into those.
    struct Example {
        std::vector<Shape> inputs;
        std::string_view step;
        std::vector<Shape> outputs;
        /// The inputs' dtypes, when they are not all float32.
        std::vector<DType> dtypes;
    };

    std::string_view name;
    Group group;
    Arity arity = Arity::Each;
    /// A few sentences of Markdown; the first stands alone in lists.
    std::string_view description;
    /// The first may be given without its name: `scale: 0.5`. A Join or Split op that lists a Text
    /// argument `over` can run across a capture; the planner sees to that.
    std::vector<OpArgument> arguments;
    /// Whether further integer arguments, of any name, are allowed.
    bool takesSizes = false;
    Example example;

    /// The shape rule and the evaluation in one: returns lazy tensors. Throws Error, with the cause
    /// alone, for inputs that do not fit.
    Tensors (*apply)(const OpCall &call) = nullptr;
    /// From the op's outputs and the same arguments, its inputs. Null when it cannot be undone.
    Tensors (*invert)(const OpCall &call) = nullptr;

    const OpArgument *findArgument(std::string_view argumentName) const;
    /// Checks one evaluated argument, and returns it in the form that OpCall holds. Throws Error.
    Value checkArgument(std::string_view argumentName, const Value &value) const;
    /// Checks a map of evaluated arguments, drops the null ones and adds fallbacks. Throws Error.
    Value completeArguments(const Value &given) const;
};

/// By group, then by name.
const std::vector<Op> &allOps();
/// Throws Error, with the nearest name, when there is none.
const Op &findOp(std::string_view name);

} // namespace tensorgraft
