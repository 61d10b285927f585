#include "core/compute/torch/lazy_ops.h"

#include "core/compute/torch/datum.h"

#include <ATen/InferSize.h>
#include <ATen/ops/stack.h>

namespace tensorgraft::compute {
namespace {

using Kind = Operand::Kind;
using MaybeLazy = std::optional<LazyTensor>;

template <typename Held>
DatumPtr datumOf(Held held)
{
    return std::make_shared<TorchDatum>(std::move(held));
}

class LazyCall {
public:
    LazyCall(const GraphNode &node, const std::function<DatumPtr(ValueId)> &valueOf, at::Device device)
        : m_node(node), m_valueOf(valueOf), m_device(device)
    {
    }

    DatumPtr result() const
    {
        const std::string_view name = baseNameOf(m_node.op);
        if (name == "embedding")
            return gathered(m_node.find("weight"), m_node.find("indices"), false);
        if (name == "linear" || name == "matmul" || name == "mm" || name == "addmm")
            return multiplied(name);
        if (name == "bmm")
            return multipliedInTurn();
        if (name == "cat" || name == "concat" || name == "stack")
            return joined(name == "stack");
        const MaybeLazy self = lazyIn(m_node.find("self"));
        if (!self)
            return nullptr;
        if (name == "sym_size") {
            const auto axis = axisIn("dim", self->shape().size());
            return axis ? datumOf(c10::IValue(self->shape()[*axis])) : nullptr;
        }
        if (name == "index_select" && axisIn("dim", self->shape().size()) == 0) {
            const at::Tensor index = tensorIn(m_node.find("index"));
            return index.defined() && index.dim() == 1
                       ? gathered(m_node.find("self"), m_node.find("index"), false)
                       : nullptr;
        }
        if (const Operand *indices = m_node.find("indices"); name == "index" && indices)
            return indices->items.size() == 1 ? gathered(m_node.find("self"), &indices->items[0], true)
                                              : nullptr;
        if (changesNothing(name, *self))
            return datumOf(*self);
        if (transposes(name, *self))
            return datumOf(self->transposed());
        return self->isTransposed() ? nullptr : viewed(name, *self);
    }

private:
    DatumPtr datumIn(const Operand *operand) const
    {
        return operand && operand->kind == Kind::Value ? m_valueOf(static_cast<ValueId>(operand->integer))
                                                       : nullptr;
    }

    MaybeLazy lazyIn(const Operand *operand) const
    {
        const DatumPtr datum = datumIn(operand);
        return datum && TorchDatum::of(*datum).lazy() ? *TorchDatum::of(*datum).lazy() : MaybeLazy();
    }

    at::Tensor tensorIn(const Operand *operand) const
    {
        const DatumPtr datum = datumIn(operand);
        return datum && datum->isTensor() ? TorchDatum::of(*datum).value(m_device).toTensor() : at::Tensor();
    }

    std::optional<std::int64_t> integerIn(const Operand *operand,
                                          std::optional<std::int64_t> usual = {}) const
    {
        if (!operand || operand->kind == Kind::None)
            return usual;
        if (const DatumPtr datum = datumIn(operand);
            datum && !datum->isTensor() && datum->dtype() == DType::Int64)
            return TorchDatum::of(*datum).value(m_device).toInt();
        return operand->kind == Kind::Integer ? std::optional(operand->integer) : std::nullopt;
    }

    static std::optional<std::int64_t> position(std::optional<std::int64_t> index, std::int64_t size)
    {
        if (!index || *index < -size || *index >= size)
            return {};
        return *index < 0 ? *index + size : *index;
    }

    std::optional<std::int64_t> axisIn(std::string_view name, std::size_t rank) const
    {
        return position(integerIn(m_node.find(name), 0), static_cast<std::int64_t>(rank));
    }

    bool changesNothing(std::string_view name, const LazyTensor &self) const
    {
        if (name == "to" || name == "_to_copy" || name == "type_as") {
            const DatumPtr other = datumIn(m_node.find("other"));
            const Operand *dtype = m_node.find("dtype");
            return other ? other->dtype() == self.dtype()
                         : !dtype || dtype->kind == Kind::None ||
                               dtype->integer == static_cast<std::int64_t>(self.dtype());
        }
        return name == "detach" || name == "alias" ||
               ((name == "clone" || name == "contiguous") && !self.isTransposed() &&
                m_node.arguments.size() == 1);
    }

    bool transposes(std::string_view name, const LazyTensor &self) const
    {
        if (self.shape().size() != 2)
            return false;
        if (name == "transpose") {
            const auto first = axisIn("dim0", 2);
            return first && axisIn("dim1", 2) == 1 - *first;
        }
        if (const Operand *order = m_node.find("dims"); name == "permute" && order)
            return order->items == std::vector{Operand::whole(1), Operand::whole(0)};
        return name == "t" || name == "numpy_T" || name == "mT";
    }

    DatumPtr viewed(std::string_view name, const LazyTensor &self) const
    {
        Shape shape = self.shape();
        if (const Operand *sizes = m_node.find(name == "view" ? "size" : "shape");
            (name == "view" || name == "reshape") && sizes) {
            shape.clear();
            for (const Operand &item : sizes->items)
                shape.push_back(integerIn(&item).value_or(-2));
            return datumOf(self.part(0, at::infer_size(shape, self.count())));
        }
        if ((name != "select" && name != "slice") || axisIn("dim", shape.size()) != 0 || shape[0] == 0)
            return nullptr;
        const std::int64_t rows = shape[0];
        if (name == "select") {
            const auto row = position(integerIn(m_node.find("index")), rows);
            shape.erase(shape.begin());
            return row ? datumOf(self.part(*row * (self.count() / rows), shape)) : nullptr;
        }
        const auto start = integerIn(m_node.find("start"), 0);
        const auto end = integerIn(m_node.find("end"), rows);
        if (!start || !end || integerIn(m_node.find("step"), 1) != 1)
            return nullptr;
        const auto clamped = [&](std::int64_t row) {
            return std::clamp<std::int64_t>(row < 0 ? row + rows : row, 0, rows);
        };
        shape[0] = std::max<std::int64_t>(0, clamped(*end) - clamped(*start));
        return datumOf(self.part(clamped(*start) * (self.count() / rows), shape));
    }

    DatumPtr gathered(const Operand *table, const Operand *positions, bool countsFromEnd) const
    {
        const MaybeLazy lazy = lazyIn(table);
        if (!lazy || lazy->isTransposed() || lazy->shape().empty() ||
            (m_node.find("weight") && lazy->shape().size() != 2))
            return nullptr;
        const at::Tensor indices = tensorIn(positions);
        if (!indices.defined() || (indices.scalar_type() != at::kLong && indices.scalar_type() != at::kInt))
            return nullptr;
        // An expert's matrix for each token may be more than all the experts.
        const LazyTensor rows = lazy->rows(indices, countsFromEnd);
        return rows.isLarge() && lazy->shape().size() > 2 ? datumOf(rows)
                                                          : datumOf(c10::IValue(rows.whole(m_device)));
    }

    /// One matrix of a large stack at a time.
    DatumPtr multipliedInTurn() const
    {
        const bool isLeft = lazyIn(m_node.find("self")).has_value();
        const MaybeLazy stack = lazyIn(m_node.find(isLeft ? "self" : "mat2"));
        if (!stack || stack->shape().size() != 3 || !stack->isLarge() || m_node.arguments.size() != 2)
            return nullptr;
        const Shape &shape = stack->shape();
        const at::Tensor other = tensorIn(m_node.find(isLeft ? "mat2" : "self"));
        if (!other.defined() || other.dim() != 3 || other.size(0) != shape[0])
            return nullptr;
        std::vector<at::Tensor> products;
        for (std::int64_t i = 0; i < shape[0]; ++i) {
            const LazyTensor one = stack->part(i * shape[1] * shape[2], {shape[1], shape[2]});
            const LazyTensor right = isLeft ? one.transposed() : one;
            const at::Tensor left = isLeft ? other[i].t() : other[i];
            const at::Tensor product =
                right.isMultipliedInBlocks(left) ? right.product(left) : left.mm(right.whole(m_device));
            products.push_back(isLeft ? product.t() : product);
        }
        return datumOf(c10::IValue(at::stack(products)));
    }

    DatumPtr multiplied(std::string_view name) const
    {
        const bool isLinear = name == "linear";
        MaybeLazy right = lazyIn(m_node.find(isLinear ? "weight" : name == "matmul" ? "other" : "mat2"));
        const Operand *leftOperand = m_node.find(isLinear ? "input" : name == "addmm" ? "mat1" : "self");
        if (!right || right->shape().size() != 2 || lazyIn(leftOperand) || m_node.find("alpha") ||
            m_node.find("beta") || !m_node.op.ends_with(".default"))
            return nullptr;
        if (isLinear)
            right = right->transposed();
        const at::Tensor left = tensorIn(leftOperand);
        const Operand *biasOperand = isLinear          ? m_node.find("bias")
                                     : name == "addmm" ? m_node.find("self")
                                                       : nullptr;
        // A bias is added before the sum is rounded to 16 bits.
        if (!left.defined() || !right->isMultipliedInBlocks(left) ||
            (datumIn(biasOperand) && left.element_size() < 4))
            return nullptr;
        const at::Tensor product = right->product(left);
        if (const at::Tensor bias = tensorIn(biasOperand); bias.defined())
            product.add_(bias);
        return datumOf(c10::IValue(product));
    }

    DatumPtr joined(bool addsAxis) const
    {
        const Operand *tensors = m_node.find("tensors");
        if (!tensors || tensors->items.empty())
            return nullptr;
        std::vector<LazyTensor> parts;
        std::optional<std::int64_t> axis;
        Shape common;
        for (const Operand &item : tensors->items) {
            const MaybeLazy part = lazyIn(&item);
            if (!part || part->isTransposed() || part->count() == 0)
                return nullptr;
            Shape shape = part->shape();
            axis = axisIn("dim", shape.size() + (addsAxis ? 1 : 0));
            if (!axis)
                return nullptr;
            if (addsAxis)
                shape.insert(shape.begin() + *axis, 1);
            parts.push_back(part->part(0, shape));
            shape[*axis] = 0;
            if (parts.size() > 1 && (shape != common || part->dtype() != parts.front().dtype()))
                return nullptr;
            common = shape;
        }
        return datumOf(LazyTensor::joined(std::move(parts), *axis));
    }

    const GraphNode &m_node;
    const std::function<DatumPtr(ValueId)> &m_valueOf;
    at::Device m_device;
};

} // namespace

DatumPtr callWithoutReadingWhole(const GraphNode &node, const std::function<DatumPtr(ValueId)> &valueOf,
                                 at::Device device)
{
    const bool isSimple = node.op.starts_with("aten.") && node.results.size() == 1 && !node.find("out");
    return isSimple ? LazyCall(node, valueOf, device).result() : nullptr;
}

} // namespace tensorgraft::compute
