#include "core/checkpoint/node.h"

namespace tensorgraft {

const Node *Node::child(std::string_view name) const
{
    for (const Child &candidate : children) {
        if (candidate.name.text == name)
            return candidate.node.get();
    }
    return nullptr;
}

NodePtr mapNode(std::vector<Child> children, NativePtr native)
{
    return std::make_shared<Node>(Node{.children = std::move(children), .native = std::move(native)});
}

NodePtr sequenceNode(Node::Kind kind, const std::vector<NodePtr> &items, NativePtr native)
{
    Node node{.kind = kind, .native = std::move(native)};
    node.children.reserve(items.size());
    for (const NodePtr &item : items)
        node.children.push_back({Name::integer(std::ssize(node.children)), item});
    return std::make_shared<Node>(std::move(node));
}

NodePtr tensorNode(TensorPtr tensor, NativePtr native)
{
    return std::make_shared<Node>(
        Node{.kind = Node::Kind::Tensor, .tensor = std::move(tensor), .native = std::move(native)});
}

NodePtr valueNode(Value value, std::string typeName, NativePtr native)
{
    return std::make_shared<Node>(Node{.kind = Node::Kind::Value,
                                       .value = std::move(value),
                                       .typeName = std::move(typeName),
                                       .native = std::move(native)});
}

NodePtr objectNode(std::string typeName, std::vector<Child> children, NativePtr native)
{
    return std::make_shared<Node>(Node{.kind = Node::Kind::Object,
                                       .children = std::move(children),
                                       .typeName = std::move(typeName),
                                       .native = std::move(native)});
}

NodePtr treeOf(const Value &value)
{
    if (value.isMap()) {
        std::vector<Child> children;
        for (const Field &field : value.asMap())
            children.push_back({{field.name}, treeOf(field.value)});
        return mapNode(std::move(children));
    }
    if (value.isList()) {
        std::vector<NodePtr> items;
        for (const Value &item : value.asList())
            items.push_back(treeOf(item));
        return sequenceNode(Node::Kind::List, items);
    }
    return valueNode(value);
}

Value plainValue(const Node &node)
{
    if (node.isSequence()) {
        Value::List items;
        for (const Child &child : node.children)
            items.push_back(plainValue(*child.node));
        return items;
    }
    if (node.kind == Node::Kind::Map) {
        Value::Map fields;
        for (const Child &child : node.children)
            fields.push_back({child.name.text, plainValue(*child.node)});
        return fields;
    }
    if (node.kind == Node::Kind::Value)
        return node.value;
    if (node.kind == Node::Kind::Tensor)
        return "<" + describe(*node.tensor) + ">";
    return "<" + node.typeName + (node.value.isText() ? " " + node.value.asText() : "") + ">";
}

} // namespace tensorgraft
