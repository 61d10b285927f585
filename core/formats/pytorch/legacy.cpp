// Five pickles in a row: a magic number, a version, facts about the system, the object, and a list of storage
// keys. Then, in that list's order, each storage as an i64 count and its elements, little-endian. Only the
// object's persistent ids, ("storage", class, key, device, count, view), tell the size of an element.

#include "core/formats/pytorch/legacy.h"

#include "core/formats/containers/little_endian.h"
#include "core/formats/input_checks.h"
#include "core/formats/pytorch/graph.h"
#include "core/formats/pytorch/storage_id.h"

#include <fmt/core.h>

namespace tensorgraft::pytorch {
namespace {

using pickle::Object;

bool isTar(std::string_view head)
{
    // The first member is one of torch's, or the extended header that Python puts before it.
    return head.size() > 512 && head.substr(257).starts_with("ustar") &&
           (head.find("sys_info") != std::string_view::npos || head.starts_with("pickle") ||
            head.starts_with("storages"));
}

bool recognises(const Input &input)
{
    const std::string_view start = std::string_view(input.head).substr(0, 32);
    return start.find("\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19") != std::string_view::npos ||
           start.starts_with("L119547037146038801333356L") || isTar(input.head);
}

/// Moves `offset` to its end.
Graph readGraph(const ByteSourcePtr &bytes, std::int64_t &offset)
{
    const auto next = [&] {
        pickle::Pickle pickle = pickle::unpickle(bytes, offset, bytes->size());
        offset = pickle.end;
        return pickle;
    };
    for (int preamble = 0; preamble < 3; ++preamble)
        next();
    Graph graph{.pickle = next(), .fileBytes = bytes->size(), .isTorchFile = true};

    std::vector<std::pair<const Object *, StorageId>> uses;
    std::unordered_map<std::string, StorageId> ids;
    for (const Object *persistent : graph.pickle.persistents) {
        if (const std::optional<StorageId> id = storageIdOf(*persistent)) {
            uses.emplace_back(persistent, *id);
            ids.emplace(id->key, *id);
        }
    }

    std::unordered_map<std::string, StoragePtr> storages;
    const pickle::Pickle keys = next();
    for (std::int64_t i = 0; i < keys.root->size; ++i) {
        const std::string key = keyOf(keys.root->at(i));
        const auto id = ids.find(key);
        if (id == ids.end())
            throw Error(fmt::format("nothing tells the type of its storage '{}'", key));
        bytes->requireRange(offset, 8, fmt::format("the storage '{}'", key));
        const auto count = numberAt<std::int64_t>(bytes->readText(offset, 8), 0);
        if (count != id->second.count) {
            throw Error(fmt::format("its storage '{}' should have {} elements, but has {}", key,
                                    id->second.count, count));
        }
        const StoragePtr storage =
            storageIn(bytes, offset + 8, storageTypeNamed(id->second.type), count, key);
        offset += 8 + storage->bytes->size();
        storages[key] = storage;
    }

    std::unordered_map<std::string, StoragePtr> views;
    for (const auto &[persistent, id] : uses) {
        StoragePtr storage = storages[id.key];
        if (!storage)
            throw Error(fmt::format("its storage '{}' is missing", id.key));
        if (const auto &view = id.view)
            storage = views.emplace(view->key, partOf(*storage, view->offset, view->count, view->key))
                          .first->second;
        graph.storages[persistent] = std::move(storage);
    }
    return graph;
}

Contents read(const Input &input)
{
    if (isTar(input.head))
        return readTar(input.bytes);
    std::int64_t offset = 0;
    Contents contents = contentsOf(readGraph(input.bytes, offset), "pytorch-legacy");
    addIfFollowed(contents, *input.bytes, offset, "last storage");
    return contents;
}

} // namespace

Format legacyFormat()
{
    return {.name = "pytorch-legacy", .recognises = recognises, .read = read};
}

StoragePtr readLegacyStorage(const ByteSourcePtr &bytes)
{
    std::int64_t offset = 0;
    Graph graph = readGraph(bytes, offset);
    return graph.storages[graph.pickle.root];
}

} // namespace tensorgraft::pytorch
