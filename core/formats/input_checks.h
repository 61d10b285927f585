#pragma once

#include "core/checkpoint/checkpoint.h"

// The problems that several readers find.
namespace tensorgraft {

/// The whole keys of the leaves for which `isMeant` holds. It lists the tree, so call it only on suspicion.
std::vector<std::string> keysWhere(const NodePtr &tree, const std::function<bool(const Item &)> &isMeant);

/// A problem that concerns `keys`, which follow `cause` in its message. Adds nothing when there are none.
void addProblem(Contents &contents, std::string kind, const std::string &cause,
                std::vector<std::string> keys);

/// For bytes that go on after `end`, where `what` ("pickle") ends, with more than padding.
void addIfFollowed(Contents &contents, const ByteSource &bytes, std::int64_t end, std::string_view what);

} // namespace tensorgraft
