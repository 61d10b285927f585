#include "core/formats/pytorch/object_pickler.h"

#include "core/base/text.h"
#include "core/formats/containers/pickle/describe.h"
#include "core/formats/output_checks.h"
#include "core/formats/pytorch/distributed_tensors.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft::pytorch {
namespace {

using pickle::Object;
using pickle::Op;
using pickle::Slot;
using Kind = Object::Kind;

constexpr int maxObjectDepth = 1000;

/// Whether the call that made a tensor says more than its values do.
bool needsOriginalForm(const Tensor &tensor)
{
    return !tensor.hasData() || !tensor.storedAs().empty();
}

/// The `requires_grad` of the call that made a dense tensor.
bool requiredGradient(const Object &arguments)
{
    return arguments.isSequence() && arguments.size > 4 && arguments.at(4).kind == Kind::Bool &&
           arguments.at(4).number != 0;
}

bool isArray(const Object &tensor)
{
    return tensor.kind == Kind::Instance && !tensor.called().starts_with("torch.");
}

} // namespace

std::string ObjectPickler::key() const
{
    return joinText(m_path, "/");
}

void ObjectPickler::writeStorage(const StorageType &type, const void *identity,
                                 const std::function<TensorPtr()> &content)
{
    const auto [entry, isNew] = m_storages.emplace(identity, m_result.storages.size());
    if (isNew)
        m_result.storages.emplace_back(key(), content());
    m_out.op(Op::Mark);
    m_out.text("storage");
    m_out.global(type.name);
    m_out.text(std::to_string(entry->second));
    m_out.text("cpu");
    m_out.integer(m_result.storages[entry->second].second->bytes() / elementBytes(type.dtype));
    m_out.op(Op::Tuple);
    m_out.op(Op::BinPersId);
}

void ObjectPickler::writeGradientFields(const Tensor &tensor, bool requiresGradient)
{
    m_out.boolean(requiresGradient && (isFloating(tensor.dtype()) || isComplex(tensor.dtype())));
    m_out.emptyOrderedDict();
}

void ObjectPickler::writeDenseParts(const TensorPtr &tensor, bool requiresGradient,
                                    const std::function<void()> &between)
{
    DType dtype = tensor->dtype();
    Shape shape = tensor->shape();
    if (dtype == DType::Float4E2M1FN && !shape.empty() && shape.back() % 2 == 0) {
        dtype = DType::Float4E2M1FNx2;
        shape.back() /= 2;
    }
    if (!hasWholeBytes(dtype))
        addUnsupportedDType(m_losses, key(), dtype, "a PyTorch file");
    if (!tensor->storedAs().empty())
        addIfDecoded(m_losses, key(), *tensor);
    const StorageType &type = storageTypeFor(dtype);
    m_out.global(type.dtype == dtype ? "torch._utils._rebuild_tensor_v2" : "torch._utils._rebuild_tensor_v3");
    if (between)
        between();
    m_out.op(Op::Mark);
    writeStorage(type, tensor.get(), [&] { return tensor; });
    m_out.integer(0);
    m_out.integers(shape);
    // As torch's own, which treat an empty axis as one of size 1.
    std::ranges::replace(shape, 0, 1);
    m_out.integers(rowMajorStrides(shape));
    writeGradientFields(*tensor, requiresGradient);
    if (type.dtype != dtype)
        m_out.global("torch", dtypeName(dtype));
    m_out.op(Op::Tuple);
}

void ObjectPickler::writeTensor(const TensorPtr &tensor, const Origin *origin)
{
    const TensorPtr original = origin ? origin->graph->tensors.at(origin->object) : nullptr;
    const bool wasArray = origin && isArray(*origin->object);
    if (original && (needsOriginalForm(*original) || (wasArray && origin->graph->isTorchFile))) {
        if (tensor == original) {
            writeObject(*origin->graph, *origin->object);
            return;
        }
        if (original->hasData())
            m_losses.changed(key(), fmt::format("what replaces a {} tensor is written as an ordinary one",
                                                wasArray ? "NumPy" : original->storedAs()));
    }
    if (origin && !wasArray) {
        writeTensorLike(*origin->graph, *origin->object, tensor);
    } else {
        writeDenseParts(tensor, false);
        m_out.op(Op::Reduce);
    }
}

void ObjectPickler::writeTensorLike(const Graph &graph, const Object &original, const TensorPtr &tensor)
{
    const std::pair identity(tensor.get(), &original);
    if (recalled(m_tensors, identity))
        return;
    if (++m_depth > maxObjectDepth)
        throw Error("a tensor's attributes refer to the tensor itself");
    const std::string_view function = original.called();
    const Object *arguments = original.part(Object::Arguments);
    if (function.starts_with("torch._utils._rebuild_parameter") ||
        function == "torch.nn.parameter.Parameter") {
        const bool hasState = function.ends_with("_with_state") && arguments->size == 4;
        m_out.global(hasState ? function : "torch._utils._rebuild_parameter");
        m_out.op(Op::Mark);
        writeTensor(tensor, nullptr);
        writeGradientFields(*tensor, arguments->size < 2 || arguments->at(1).number != 0);
        if (hasState)
            writeObject(graph, arguments->at(3));
        m_out.op(Op::Tuple);
    } else if (function.starts_with("torch._tensor._rebuild_from_type") && arguments->size == 4 &&
               !isDistributedTensor(original)) {
        m_out.global(function);
        m_out.op(Op::Mark);
        writeDenseParts(tensor, requiredGradient(arguments->at(2)),
                        [&] { writeObject(graph, arguments->at(1)); });
        writeObject(graph, arguments->at(3));
        m_out.op(Op::Tuple);
    } else {
        writeDenseParts(tensor, arguments && requiredGradient(*arguments));
    }
    m_out.op(Op::Reduce);
    m_tensors.emplace(identity, m_out.remember());
    --m_depth;
}

void ObjectPickler::remember(const Object &object)
{
    const std::uint32_t index = m_scope->written[&object] = m_out.remember();
    if (&object == m_scope->subject)
        m_open[&object] = index;
}

void ObjectPickler::writeSlot(const Graph &graph, Slot slot)
{
    if (const auto replaced = m_scope->replacedSlots.find(slot); replaced != m_scope->replacedSlots.end())
        writeChild(*replaced->second);
    else if (const auto moved = m_scope->replacedTensors.find(*slot); moved != m_scope->replacedTensors.end())
        writeChild(*moved->second);
    else
        writeObject(graph, **slot);
}

void ObjectPickler::writeItems(const Graph &graph, const Object &container, Op closing)
{
    m_out.op(Op::Mark);
    for (const Object *const &item : container.items())
        writeSlot(graph, &item);
    m_out.op(closing);
}

void ObjectPickler::writeCall(const Graph &graph, const Object &instance)
{
    const auto opcode = static_cast<Op>(instance.opcode);
    const Slot arguments = &instance.items()[Object::Arguments];
    if (opcode == Op::Reduce || opcode == Op::NewObj) {
        writeObject(graph, *instance.part(Object::Callable));
        writeSlot(graph, arguments);
        m_out.op(opcode);
        return;
    }
    // The other two opcodes take their arguments apart; these functions do the same work.
    m_out.global(opcode == Op::Obj ? "operator.call" : "copyreg.__newobj_ex__");
    m_out.op(Op::Mark);
    writeObject(graph, *instance.part(Object::Callable));
    if (m_scope->replacedSlots.contains(arguments))
        throw Error(fmt::format("the arguments of {} cannot be changed", pickle::classOf(instance)));
    for (const Object *const &item : (*arguments)->items())
        writeSlot(graph, &item);
    m_out.op(Op::Tuple);
    m_out.op(Op::Reduce);
}

void ObjectPickler::writeInstance(const Graph &graph, const Object &instance)
{
    writeCall(graph, instance);
    remember(instance);
    if (const Object *items = instance.part(Object::ListItems))
        writeItems(graph, *items, Op::Appends);
    if (const Object *items = instance.part(Object::DictItems))
        writeItems(graph, *items, Op::SetItems);
    if (instance.part(Object::State)) {
        writeSlot(graph, &instance.items()[Object::State]);
        m_out.op(Op::Build);
    }
}

void ObjectPickler::writeString(const Graph &graph, const Object &string)
{
    const bool isSkipped = m_purpose == Purpose::Check && !string.characters;
    const std::string characters =
        isSkipped ? std::string(256, ' ') : graph.pickle.charactersOf(string, m_context);
    switch (string.kind) {
    case Kind::BigInteger: m_out.bigInteger(characters); break;
    case Kind::Bytes: m_out.bytes(characters); break;
    case Kind::OldString: m_out.oldString(characters); break;
    default: m_out.text(characters);
    }
    remember(string);
}

bool ObjectPickler::writeTensorOrStorage(const Graph &graph, const Object &object)
{
    if (const auto found = graph.storages.find(&object); found != graph.storages.end() && found->second) {
        const Storage &storage = *found->second;
        writeStorage(*storage.type, &storage, [&] { return elementsOf(storage, storage.type->dtype); });
        return true;
    }
    const auto found = graph.tensors.find(&object);
    if (found == graph.tensors.end() || needsOriginalForm(*found->second) || isArray(object))
        return false;
    writeTensorLike(graph, object, found->second);
    return true;
}

void ObjectPickler::writeObject(const Graph &graph, const Object &object)
{
    if (recalled(m_scope->written, &object) || recalled(m_open, &object) ||
        writeTensorOrStorage(graph, object))
        return;
    if (++m_depth > maxObjectDepth)
        throw Error(fmt::format("its objects nest more than {} deep", maxObjectDepth));
    switch (object.kind) {
    case Kind::None: m_out.op(Op::None); break;
    case Kind::Bool: m_out.boolean(object.number != 0); break;
    case Kind::Integer: m_out.integer(object.number); break;
    case Kind::Real: m_out.real(object.real()); break;
    case Kind::Global:
        m_out.global(object.text().substr(0, object.number), object.text().substr(object.number + 1));
        break;
    case Kind::Tuple:
        writeItems(graph, object, Op::Tuple);
        remember(object);
        break;
    case Kind::List:
    case Kind::Dict:
        m_out.op(object.kind == Kind::List ? Op::EmptyList : Op::EmptyDict);
        remember(object);
        writeItems(graph, object, object.kind == Kind::List ? Op::Appends : Op::SetItems);
        break;
    case Kind::Instance: writeInstance(graph, object); break;
    case Kind::Persistent:
        throw Error(fmt::format("{} refers to something outside its file", pickle::describe(object)));
    default: writeString(graph, object);
    }
    --m_depth;
}

} // namespace tensorgraft::pytorch
