#pragma once

#include "core/compute/graph.h"
#include "core/compute/script.h"

#include <functional>
#include <memory>
#include <span>

// Runs the nodes of a Graph inside the LibTorch module. As in module.h, only what headers define can be used.
namespace tensorgraft::compute {

/// A tensor on the interpreter's device, or a number. Nothing changes it.
class Datum {
public:
    virtual ~Datum() = default;

    virtual bool isTensor() const = 0;
    virtual DType dtype() const = 0;
    virtual const Shape &shape() const = 0;
    /// The memory that it keeps in use; that of its base for a view, and none for a lazy one.
    virtual std::int64_t bytesHeld() const = 0;
};

using DatumPtr = std::shared_ptr<const Datum>;

/// Writes the row-major elements [first, first + count). What it throws passes through the interpreter.
using ElementReader = std::function<void(std::int64_t first, std::int64_t count, std::byte *out)>;

/// For one thread at a time. Everything throws Error, or GpuOutOfMemory.
class Interpreter {
public:
    virtual ~Interpreter() = default;

    /// Read now.
    virtual DatumPtr load(DType dtype, const Shape &shape, const ElementReader &reader) = 0;
    /// Read by each node that needs it, in parts where the op allows that, and then freed. Several
    /// threads may call `reader` at once.
    virtual DatumPtr lazy(DType dtype, const Shape &shape, ElementReader reader) = 0;

    /// One for each of the node's results. `valueOf` is asked for each of its inputs.
    virtual std::vector<DatumPtr> call(const GraphNode &node,
                                       const std::function<DatumPtr(ValueId)> &valueOf) = 0;

    virtual NamedArray read(const Datum &datum) = 0;
    /// Shows a tensor of any dtype as row-major float32, a complex one as pairs, and without a copy where it
    /// already is that.
    virtual void visit(const Datum &datum, const std::function<void(std::span<const float>)> &action) = 0;
};

} // namespace tensorgraft::compute
