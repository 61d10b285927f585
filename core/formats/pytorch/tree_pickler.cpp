// Containers are always written from their children in the tree. Unknown objects are written from the
// pickle that they came from, with each child that the tree has replaced put in its place.

#include "core/formats/pytorch/tree_pickler.h"

#include "core/base/text.h"
#include "core/formats/pytorch/module_paths.h"
#include "core/formats/pytorch/object_pickler.h"
#include "core/formats/pytorch/weights_only.h"

#include <algorithm>
#include <utility>

namespace tensorgraft::pytorch {
namespace {

using pickle::Object;
using pickle::Op;
using Kind = Object::Kind;

const Origin *originOf(const NativePtr &native)
{
    return dynamic_cast<const Origin *>(native.get());
}

const Origin *originOf(const Node &node)
{
    const Origin *origin = originOf(node.native);
    return origin && origin->kind == node.kind ? origin : nullptr;
}

/// A torch file of one bare tensor or value was given a key when it was opened, and loses it again.
const Node &withoutAddedKey(const Node &tree)
{
    if (tree.kind != Node::Kind::Map || tree.native || tree.children.size() != 1)
        return tree; // NOLINT(bugprone-return-const-ref-from-parameter): never a temporary.
    const Child &only = tree.children[0];
    const Origin *origin = originOf(*only.node);
    const bool wasBare =
        origin && origin->graph->isTorchFile && origin->object == origin->graph->pickle.root &&
        only.name.text == (only.node->tensor ? "tensor" : "value") && only.node->children.empty();
    return wasBare ? *only.node : tree; // NOLINT(bugprone-return-const-ref-from-parameter)
}

class TreePickler final : ObjectPickler {
public:
    TreePickler(Purpose purpose, const Context &context) : ObjectPickler(purpose, context) {}

    PickledTree run(const Node &tree)
    {
        writeNode(withoutAddedKey(tree));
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
    void writeChild(const Child &child) override
    {
        m_path.push_back(child.name.text);
        Scope *const enclosing = std::exchange(m_scope, &m_unchanged);
        if (canHold(*child.node)) {
            writeNode(*child.node);
        } else {
            m_losses.leftOut(key(), *child.node,
                             "a PyTorch file cannot hold these, so None takes their places");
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
                                 *child.node, "a PyTorch file cannot hold these, so they are left out");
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
        if (mirrorsItems(*instance)) {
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
            origin &&
            std::ranges::equal(node.children, origin->members, {}, &Child::name,
                               [](const Member &member) -> const Name & { return member.child.name; });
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
            // A member that stays is written as itself, even where one that it was tied to is replaced. An
            // object that was never opened follows the tensors that it refers to.
            for (std::size_t i = 0; hasSameNames && i < node.children.size(); ++i) {
                const Node &member = *node.children[i].node;
                if (member.tensor || !hidesWeights(member))
                    scope.replacedSlots.emplace(origin->members[i].slot, &node.children[i]);
            }
            m_scope = &scope;
        }
        writeObject(*origin->graph, *origin->object);
        m_scope = &m_unchanged;
    }

    std::unordered_map<const Node *, std::uint32_t> m_nodes;
    std::vector<NodePtr> m_madeNodes;
};

} // namespace

bool canHold(const Node &node)
{
    const Origin *origin = originOf(node);
    if (node.kind == Node::Kind::Tensor)
        return node.tensor->dtype() != DType::Opaque ||
               (origin && origin->graph->tensors.at(origin->object) == node.tensor);
    return node.kind != Node::Kind::Object || origin || !node.children.empty();
}

PickledTree pickleTree(const Node &tree, Purpose purpose, const Context &context)
{
    return TreePickler(purpose, context).run(tree);
}

} // namespace tensorgraft::pytorch
