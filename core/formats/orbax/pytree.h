#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/formats/orbax/store.h"

namespace tensorgraft::orbax {

constexpr const char *treeMetadataFile = "_METADATA";
constexpr const char *msgpackFile = "checkpoint";

/// One saved tree, whose structure is in `msgpackFile` or else in `treeMetadataFile`.
Contents readPytree(const Store &files, const Context &context);

/// Whether a Flax file's tree has leaves that stand for arrays in other files.
bool refersToArrays(const Node &tree);
/// Such a tree with its arrays. `fileName` is that of the Flax file among `files`.
Contents withArrays(const NodePtr &tree, const Store &files, const std::string &fileName,
                    const Context &context);

} // namespace tensorgraft::orbax
