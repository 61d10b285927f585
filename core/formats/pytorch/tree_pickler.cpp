// Containers are always written from their children in the tree. Unknown objects are written from the
// pickle that they came from, with each child that the tree has replaced put in its place.

#include "core/formats/pytorch/tree_pickler.h"

#include "core/base/text.h"
#include "core/formats/output_checks.h"
#include "core/formats/pickle/describe.h"
#include "core/formats/pickle/graph.h"
#include "core/formats/pickle/pickler.h"
#include "core/formats/pytorch/module_paths.h"
#include "core/formats/pytorch/weights_only.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

namespace tensorgraft::pytorch {
namespace {

using pickle::Graph;
using pickle::Object;
using pickle::Op;
using pickle::Origin;
using pickle::Slot;
using Kind = Object::Kind;

constexpr int maxObjectDepth = 1000;

const Origin *originOf(const NativePtr &native)
{
    return dynamic_cast<const Origin *>(native.get());
}

const Origin *originOf(const Node &node)
{
    const Origin *origin = originOf(node.native);
    return origin && origin->kind == node.kind ? origin : nullptr;
}

/// Whether the call that made a tensor says more than its values do.
bool needsOriginalForm(const Tensor &tensor)
{
    return !tensor.hasData() || !tensor.storedAs().empty();
}

bool isOriginal(const Origin *origin, const TensorPtr &tensor)
{
    return origin && origin->graph->tensors.at(origin->object) == tensor;
}

/// The `requires_grad` of the call that made a dense tensor.
bool requiredGradient(const Object &arguments)
{
    return arguments.isSequence() && arguments.size > 4 && arguments.at(4).kind == Kind::Bool &&
           arguments.at(4).number != 0;
}

class TreePickler {
public:
    explicit TreePickler(Purpose purpose) : m_purpose(purpose) {}

    PickledTree run(const Node &tree)
    {
        writeNode(tree);
        m_result.diagnostics = m_losses.diagnostics();
        std::vector<std::string> refused;
        std::ranges::remove_copy_if(m_out.needs(), std::back_inserter(refused), weightsOnlyAllows);
        if (!refused.empty()) {
            m_result.diagnostics.push_back(
                {Diagnostic::Severity::Warning, "weights_only",
                 "torch.load will refuse the file unless given weights_only=False, because it keeps " +
                     listSome(refused, 8)});
        }
        m_result.pickle = m_out.finish();
        return std::move(m_result);
    }

private:
    /// One copy of some objects of a pickle. An object with replaced children gets a scope of its own, so
    /// that it shares nothing with an unchanged copy elsewhere.
    struct Scope {
        std::unordered_map<const Object *, std::uint32_t> written;
        const Object *subject = nullptr;
        std::unordered_map<Slot, const Child *> replacedSlots;
        /// For an object's other references to its tensors, such as an LSTM's `_flat_weights`.
        std::unordered_map<const Object *, const Child *> replacedTensors;
    };

    std::string key() const { return joinText(m_path, "/"); }

    template <typename Key, typename Memo>
    bool recalled(const Memo &memo, const Key &thing)
    {
        const auto known = memo.find(thing);
        if (known != memo.end())
            m_out.recall(known->second);
        return known != memo.end();
    }

    // The tree

    static bool canHold(const Node &node)
    {
        if (node.kind == Node::Kind::Tensor)
            return node.tensor->dtype() != DType::Opaque || isOriginal(originOf(node), node.tensor);
        return node.kind != Node::Kind::Object || originOf(node) || !node.children.empty();
    }

    void writeChild(const Child &child)
    {
        m_path.push_back(child.name.text);
        Scope *const enclosing = std::exchange(m_scope, &m_unchanged);
        if (canHold(*child.node)) {
            writeNode(*child.node);
        } else {
            m_losses.leftOut(key(), "a PyTorch file cannot hold these, so None takes their places");
            m_out.op(Op::None);
        }
        m_scope = enclosing;
        m_path.pop_back();
    }

    void writeNode(const Node &node)
    {
        const Origin *origin = originOf(node);
        if (node.kind == Node::Kind::Tensor) {
            writeTensor(node.tensor, origin);
        } else if (node.kind == Node::Kind::Value) {
            origin ? writeObject(*origin->graph, *origin->object) : writeValue(node.value);
        } else if (!recalled(m_nodes, &node)) {
            // A reference to a container around it has that container's origin.
            const bool opens = origin && !m_open.contains(origin->object);
            if (node.isSequence())
                writeSequence(node, origin);
            else if (node.kind == Node::Kind::Map)
                writeMap(node, origin);
            else
                writeObjectNode(node, origin);
            m_nodes.emplace(&node, m_out.remember());
            if (opens)
                m_open.erase(origin->object);
        }
    }

    void writeText(const std::string &text)
    {
        if (isUtf8(text)) {
            m_out.text(text);
        } else {
            m_losses.changed(m_path.empty() ? text : key(), "text that is not UTF-8 is written as bytes");
            m_out.bytes(text);
        }
    }

    void writeValue(const Value &value)
    {
        if (value.isNull())
            m_out.op(Op::None);
        else if (value.isBool())
            m_out.boolean(value.asBool());
        else if (value.isInteger())
            m_out.integer(value.asInteger());
        else if (value.isReal())
            m_out.real(value.asNumber());
        else if (value.isText())
            writeText(value.asText());
        else
            writeValues(value);
    }

    void writeValues(const Value &container)
    {
        m_out.op(container.isList() ? Op::EmptyList : Op::EmptyDict);
        m_out.op(Op::Mark);
        if (container.isList()) {
            for (const Value &item : container.asList())
                writeValue(item);
        } else {
            for (const Field &field : container.asMap()) {
                writeText(field.name);
                writeValue(field.value);
            }
        }
        m_out.op(container.isList() ? Op::Appends : Op::SetItems);
    }

    void writeName(const Name &name)
    {
        const Origin *origin = name.kind == Name::Kind::Other ? originOf(name.native) : nullptr;
        const auto number = name.kind == Name::Kind::Integer ? parseInteger(name.text) : std::nullopt;
        if (origin)
            writeObject(*origin->graph, *origin->object);
        else if (number)
            m_out.integer(*number);
        else
            writeText(name.text);
    }

    /// From here on, a reference back to the original container leads to the one on top of the stack.
    void open(const Origin *origin)
    {
        if (origin)
            m_open[origin->object] = m_out.remember();
    }

    void writeSequence(const Node &node, const Origin *origin)
    {
        if (node.kind == Node::Kind::List) {
            m_out.op(Op::EmptyList);
            open(origin);
        }
        m_out.op(Op::Mark);
        for (const Child &child : node.children)
            writeChild(child);
        m_out.op(node.kind == Node::Kind::List ? Op::Appends : Op::Tuple);
    }

    void writeEntries(const std::vector<Child> &children)
    {
        m_out.op(Op::Mark);
        for (const Child &child : children) {
            if (canHold(*child.node)) {
                writeName(child.name);
                writeChild(child);
            } else {
                m_losses.leftOut(m_path.empty() ? child.name.text : key() + '/' + child.name.text,
                                 "a PyTorch file cannot hold these, so they are left out");
            }
        }
        m_out.op(Op::SetItems);
    }

    void writeMap(const Node &node, const Origin *origin)
    {
        const Object *instance = origin && origin->object->kind == Kind::Instance ? origin->object : nullptr;
        instance ? writeCall(*origin->graph, *instance) : m_out.op(Op::EmptyDict);
        open(origin);
        writeEntries(node.children);
        if (!instance || !instance->part(Object::State))
            return;
        const bool isRenamed = std::ranges::any_of(node.children, [](const Child &child) {
            return !child.formerName.empty() && child.formerName != child.name.text;
        });
        if (pickle::mirrorsItems(*instance)) {
            m_out.op(Op::EmptyDict);
            writeEntries(node.children);
        } else if (const Object *metadata = instance->attribute("_metadata"); metadata && isRenamed) {
            writeRenamedMetadata(*origin->graph, *metadata, node.children);
        } else {
            writeObject(*origin->graph, *instance->part(Object::State));
        }
        m_out.op(Op::Build);
    }

    void writeRenamedMetadata(const Graph &graph, const Object &metadata, const std::vector<Child> &children)
    {
        const auto entries = metadata.entries();
        std::vector<std::string> paths;
        for (std::size_t i = 0; i < entries.size(); i += 2)
            paths.emplace_back(entries[i]->text());
        m_out.op(Op::EmptyDict);
        m_out.text("_metadata");
        m_out.emptyOrderedDict();
        m_out.op(Op::Mark);
        for (const auto &[path, index] : renamedModulePaths(paths, children)) {
            writeText(path);
            writeObject(graph, *entries[2 * index + 1]);
        }
        m_out.op(Op::SetItems);
        m_out.op(Op::SetItem);
    }

    void writeObjectNode(const Node &node, const Origin *origin)
    {
        const bool hasSameNames =
            origin && std::ranges::equal(
                          node.children, origin->members, {}, &Child::name,
                          [](const pickle::Member &member) -> const Name & { return member.child.name; });
        if (!hasSameNames && !(origin && origin->attributes)) {
            m_losses.changed(m_path.empty() ? "/" : key(), node.typeName + " is written as a plain dict");
            m_out.op(Op::EmptyDict);
            open(origin);
            writeEntries(node.children);
            return;
        }
        Scope scope{.subject = origin->object};
        const Child attributes{{"__dict__"}, hasSameNames ? nullptr : mapNode(node.children)};
        if (!hasSameNames) {
            scope.replacedSlots[origin->attributes] = &attributes;
            // Its address is remembered, so it must not be reused.
            m_madeNodes.push_back(attributes.node);
        }
        for (std::size_t i = 0; hasSameNames && i < node.children.size(); ++i) {
            const auto &[before, slot] = origin->members[i];
            if (node.children[i].node == before.node)
                continue;
            scope.replacedSlots[slot] = &node.children[i];
            if (before.node->kind == Node::Kind::Tensor)
                scope.replacedTensors.emplace(*slot, &node.children[i]);
        }
        if (!scope.replacedSlots.empty()) {
            // A member that stays is written as itself, even where one that it was tied to is replaced.
            for (std::size_t i = 0; hasSameNames && i < node.children.size(); ++i)
                scope.replacedSlots.emplace(origin->members[i].slot, &node.children[i]);
            m_scope = &scope;
        }
        writeObject(*origin->graph, *origin->object);
        m_scope = &m_unchanged;
    }

    // Tensors

    void writeStorage(const StorageType &type, const void *identity,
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

    void writeGradientFields(const Tensor &tensor, bool requiresGradient)
    {
        m_out.boolean(requiresGradient && (isFloating(tensor.dtype()) || isComplex(tensor.dtype())));
        m_out.emptyOrderedDict();
    }

    /// Leaves the function and its arguments on the stack, with what `between` adds between them.
    void writeDenseParts(const TensorPtr &tensor, bool requiresGradient,
                         const std::function<void()> &between = {})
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
        m_out.global(type.dtype == dtype ? "torch._utils._rebuild_tensor_v2"
                                         : "torch._utils._rebuild_tensor_v3");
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

    void writeTensor(const TensorPtr &tensor, const Origin *origin)
    {
        const bool isArray = origin && origin->object->kind == Kind::Instance &&
                             !origin->object->called().starts_with("torch.");
        if (isOriginal(origin, tensor) &&
            (needsOriginalForm(*tensor) || (isArray && origin->graph->isTorchFile))) {
            writeObject(*origin->graph, *origin->object);
        } else if (origin && !isArray) {
            writeTensorLike(*origin->graph, *origin->object, tensor);
        } else {
            writeDenseParts(tensor, false);
            m_out.op(Op::Reduce);
        }
    }

    /// Writes `tensor` in a storage of its own, but as the parameter or subclass that `original` was.
    void writeTensorLike(const Graph &graph, const Object &original, const TensorPtr &tensor)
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
        } else if (function.starts_with("torch._tensor._rebuild_from_type") && arguments->size == 4) {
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

    // Objects as they were

    void remember(const Object &object)
    {
        const std::uint32_t index = m_scope->written[&object] = m_out.remember();
        if (&object == m_scope->subject)
            m_open[&object] = index;
    }

    void writeSlot(const Graph &graph, Slot slot)
    {
        if (const auto replaced = m_scope->replacedSlots.find(slot); replaced != m_scope->replacedSlots.end())
            writeChild(*replaced->second);
        else if (const auto moved = m_scope->replacedTensors.find(*slot);
                 moved != m_scope->replacedTensors.end())
            writeChild(*moved->second);
        else
            writeObject(graph, **slot);
    }

    void writeItems(const Graph &graph, const Object &container, Op closing)
    {
        m_out.op(Op::Mark);
        for (const Object *const &item : container.items())
            writeSlot(graph, &item);
        m_out.op(closing);
    }

    void writeCall(const Graph &graph, const Object &instance)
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

    void writeInstance(const Graph &graph, const Object &instance)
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

    void writeString(const Graph &graph, const Object &string)
    {
        const bool isSkipped = m_purpose == Purpose::Check && !string.characters;
        const std::string characters = isSkipped ? std::string(256, ' ') : graph.pickle.charactersOf(string);
        switch (string.kind) {
        case Kind::BigInteger: m_out.bigInteger(characters); break;
        case Kind::Bytes: m_out.bytes(characters); break;
        case Kind::OldString: m_out.oldString(characters); break;
        default: m_out.text(characters);
        }
        remember(string);
    }

    /// False when the object stands for neither.
    bool writeTensorOrStorage(const Graph &graph, const Object &object)
    {
        if (const auto found = graph.storages.find(&object); found != graph.storages.end() && found->second) {
            const Storage &storage = *found->second;
            writeStorage(*storage.type, &storage, [&] { return elementsOf(storage, storage.type->dtype); });
            return true;
        }
        const auto found = graph.tensors.find(&object);
        if (found == graph.tensors.end() || needsOriginalForm(*found->second) ||
            (object.kind == Kind::Instance && !object.called().starts_with("torch.")))
            return false;
        writeTensorLike(graph, object, found->second);
        return true;
    }

    void writeObject(const Graph &graph, const Object &object)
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

    Purpose m_purpose;
    pickle::Pickler m_out;
    PickledTree m_result;
    LossList m_losses;
    std::vector<std::string> m_path;
    int m_depth = 0;

    Scope m_unchanged;
    Scope *m_scope = &m_unchanged;
    /// The originals of the containers that are being written.
    std::unordered_map<const Object *, std::uint32_t> m_open;
    std::unordered_map<const Node *, std::uint32_t> m_nodes;
    std::vector<NodePtr> m_madeNodes;
    std::map<std::pair<const Tensor *, const Object *>, std::uint32_t> m_tensors;
    std::unordered_map<const void *, std::size_t> m_storages;
};

} // namespace

PickledTree pickleTree(const Node &tree, Purpose purpose)
{
    return TreePickler(purpose).run(tree);
}

} // namespace tensorgraft::pytorch
