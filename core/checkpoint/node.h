#pragma once

#include "core/base/value.h"
#include "core/tensor/tensor.h"

namespace tensorgraft {

/// What one format knows about a node or a name and the tree does not: a pickled class, HDF5
/// attributes. It travels with the node, and only that format's writer looks inside.
class NativeData {
public:
    virtual ~NativeData() = default;
};

using NativePtr = std::shared_ptr<const NativeData>;

/// A child's name as its container stores it.
struct Name {
    enum class Kind : std::uint8_t {
        Text,
        /// A position in a list, or a dict's integer key.
        Integer,
        /// A tuple, a float, an object: `text` shows it and `native` holds it.
        Other,
    };

    std::string text;
    Kind kind = Kind::Text;
    NativePtr native;

    static Name integer(std::int64_t number) { return {std::to_string(number), Kind::Integer}; }
    bool operator==(const Name &other) const { return kind == other.kind && text == other.text; }
};

using Path = std::vector<Name>;

struct Node;
using NodePtr = std::shared_ptr<const Node>;

struct Child {
    Name name;
    NodePtr node;
    /// In an output: the name that a renamed child had in this container of the source.
    std::string formerName;
};

/// One place in a checkpoint's tree. Nodes may be shared, but form no cycles. A conversion keeps
/// the very node wherever it changes nothing below, and otherwise copies it, `native` and all,
/// with new children or a new tensor.
struct Node {
    enum class Kind : std::uint8_t {
        Map,
        List,
        Tuple,
        Tensor,
        Value,
        /// Inert: an instance of a class that we never run. Its children are what can be seen inside.
        Object,
    };

    Kind kind = Kind::Map;
    std::vector<Child> children;
    TensorPtr tensor;
    /// For an Object, null or a short description.
    Value value;
    /// Shown beside the node: "argparse.Namespace", "bytes", "numpy.float32". Optional except for an Object.
    std::string typeName;
    NativePtr native;

    bool isSequence() const { return kind == Kind::List || kind == Kind::Tuple; }
    /// Linear search; null when absent.
    const Node *child(std::string_view name) const;
};

NodePtr mapNode(std::vector<Child> children, NativePtr native = {});
/// `kind` is List or Tuple.
NodePtr sequenceNode(Node::Kind kind, const std::vector<NodePtr> &items, NativePtr native = {});
NodePtr tensorNode(TensorPtr tensor, NativePtr native = {});
/// One node, even for a list: use it for scalars, and for long arrays of plain values.
NodePtr valueNode(Value value, std::string typeName = {}, NativePtr native = {});
NodePtr objectNode(std::string typeName, std::vector<Child> children = {}, NativePtr native = {});

/// Maps and lists become containers.
NodePtr treeOf(const Value &value);
/// A node as plain data. What is not plain becomes text in angle brackets: "<argparse.Namespace>".
Value plainValue(const Node &node);

} // namespace tensorgraft
