#pragma once

#include "core/formats/containers/pickle/object.h"

namespace tensorgraft::pytorch {

/// A persistent id: ("storage", class, key, device, count), and in legacy files a view of that storage.
struct StorageId {
    struct View {
        std::string key;
        std::int64_t offset = 0;
        std::int64_t count = 0;
    };

    /// The class's name.
    std::string type;
    std::string key;
    std::int64_t count = 0;
    std::optional<View> view;
};

/// Nothing for an id of another kind. Throws Error for a malformed one.
std::optional<StorageId> storageIdOf(const pickle::Object &persistent);

/// A storage's key, which is text or in the earliest files a number.
std::string keyOf(const pickle::Object &key);

} // namespace tensorgraft::pytorch
