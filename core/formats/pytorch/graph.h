#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/formats/containers/pickle/object.h"
#include "core/formats/hidden_weights.h"
#include "core/formats/pytorch/storage.h"

namespace tensorgraft::pytorch {

/// A pickle, with what its objects stand for.
struct Graph {
    pickle::Pickle pickle;
    /// The size on disk of what holds it, which bounds how far it may expand.
    std::int64_t fileBytes = 0;
    /// Whether torch.save wrote it. Only then do NumPy's values stay NumPy's in a torch file.
    bool isTorchFile = false;
    /// The format's reader fills in the persistent ids, and reading the tree adds the rest.
    std::pmr::unordered_map<const pickle::Object *, StoragePtr> storages{pickle.memory.get()};
    std::pmr::unordered_map<const pickle::Object *, TensorPtr> tensors{pickle.memory.get()};
};

/// A child of an object, and where the object holds it.
struct Member {
    Child child;
    pickle::Slot slot = nullptr;
};

/// Where a node or a name came from, so that a torch file can get it back as it was.
struct Origin final : NodeOrigin {
    std::shared_ptr<const Graph> graph;
    const pickle::Object *object = nullptr;
    /// What the node was when it was read.
    Node::Kind kind = Node::Kind::Object;
    std::vector<Member> members;
    /// Set where the members are exactly the entries of this dict.
    pickle::Slot attributes = nullptr;
};

/// The tree of `root`, or of the whole pickle, with its warnings. Throws Error.
Contents contentsOf(Graph graph, std::string format, const pickle::Object *root = nullptr);

/// Whether a dict subclass repeats its items as attributes, as EasyDict does.
bool mirrorsItems(const pickle::Object &instance);

} // namespace tensorgraft::pytorch
