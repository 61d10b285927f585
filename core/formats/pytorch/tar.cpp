// The earliest torch files are tar archives with three members that matter.
//   storages: a pickled count; for each, a pickled (key, device, class), an i64 count and the elements;
//             then a pickled list of views (key, key of the whole, offset, count).
//   tensors:  a pickled count; for each, a pickled (key, storage key, class), an i32 rank, 4 spare bytes,
//             and as i64 the sizes, the strides and the offset.
//   pickle:   the object, whose persistent ids are those keys.

#include "core/formats/containers/little_endian.h"
#include "core/formats/pytorch/graph.h"
#include "core/formats/pytorch/legacy.h"
#include "core/formats/pytorch/storage_id.h"

#include <fmt/core.h>

#include <charconv>

namespace tensorgraft::pytorch {
namespace {

constexpr std::int64_t tarBlock = 512;

ByteSourcePtr tarMember(const ByteSourcePtr &archive, std::string_view name)
{
    for (std::int64_t offset = 0;;) {
        archive->requireRange(offset, tarBlock, "a tar header");
        const std::string header = archive->readText(offset, tarBlock);
        std::int64_t size = 0;
        if (std::from_chars(&header[124], &header[136], size, 8).ec != std::errc())
            throw Error(
                fmt::format("it is a tar archive without the member '{}' of an early torch file", name));
        ByteSourcePtr member = subrange(archive, offset + tarBlock, size, "a tar member");
        if (header.substr(0, header.find('\0')) == name)
            return member;
        offset += tarBlock + (size + tarBlock - 1) / tarBlock * tarBlock;
    }
}

/// Pickles and numbers in turn.
struct Records {
    ByteSourcePtr bytes;
    std::int64_t offset = 0;

    pickle::Pickle next()
    {
        pickle::Pickle record = pickle::unpickle(bytes, offset, bytes->size());
        offset = record.end;
        return record;
    }

    std::int64_t number()
    {
        offset += 8;
        return numberAt<std::int64_t>(bytes->readText(offset - 8, 8), 0);
    }

    std::vector<std::int64_t> numbers(std::size_t count)
    {
        std::vector<std::int64_t> all(count);
        for (std::int64_t &each : all)
            each = number();
        return all;
    }
};

using Storages = std::unordered_map<std::string, StoragePtr>;

const Storage &storageCalled(const Storages &storages, const pickle::Object &key)
{
    const auto found = storages.find(keyOf(key));
    if (found == storages.end())
        throw Error(fmt::format("its storage '{}' is missing", keyOf(key)));
    return *found->second;
}

Storages readStorages(Records records)
{
    Storages storages;
    for (std::int64_t left = records.next().root->asInteger(); left > 0; --left) {
        const pickle::Pickle record = records.next();
        const std::string key = keyOf(record.root->at(0));
        const std::int64_t count = records.number();
        storages[key] =
            storageIn(records.bytes, records.offset, storageTypeNamed(record.root->at(2).text()), count, key);
        records.offset += storages[key]->bytes->size();
    }
    const pickle::Pickle list = records.next();
    Storages views;
    for (std::int64_t i = 0; i < list.root->size; ++i) {
        const pickle::Object &view = list.root->at(i);
        const std::string key = keyOf(view.at(0));
        views[key] =
            partOf(storageCalled(storages, view.at(1)), view.at(2).asInteger(), view.at(3).asInteger(), key);
    }
    storages.merge(views);
    return storages;
}

std::unordered_map<std::string, TensorPtr> readTensors(Records records, const Storages &storages)
{
    std::unordered_map<std::string, TensorPtr> tensors;
    for (std::int64_t left = records.next().root->asInteger(); left > 0; --left) {
        const pickle::Pickle record = records.next();
        const auto rank = static_cast<std::uint32_t>(records.number());
        if (rank > maxRank)
            throw Error(fmt::format("a tensor has {} axes, over the limit of {}", rank, maxRank));
        const Shape shape = records.numbers(rank);
        const Strides strides = records.numbers(rank);
        const std::int64_t offset = records.number();
        const Storage &storage = storageCalled(storages, record.root->at(1));
        tensors[keyOf(record.root->at(0))] = viewOf(storage, storage.type->dtype, offset, shape, strides);
    }
    return tensors;
}

} // namespace

Contents readTar(const ByteSourcePtr &bytes)
{
    const Storages storages = readStorages({tarMember(bytes, "storages")});
    const auto tensors = readTensors({tarMember(bytes, "tensors")}, storages);
    Graph graph{.pickle = Records{tarMember(bytes, "pickle")}.next(),
                .fileBytes = bytes->size(),
                .isTorchFile = true};
    for (const pickle::Object *persistent : graph.pickle.persistents) {
        const pickle::Object &id = *persistent->items()[0];
        // A tuple is a module's class with its source.
        if (id.kind == pickle::Object::Kind::Tuple)
            continue;
        if (const auto tensor = tensors.find(keyOf(id)); tensor != tensors.end())
            graph.tensors[persistent] = tensor->second;
        else
            graph.storages[persistent] = std::make_shared<Storage>(storageCalled(storages, id));
    }
    return contentsOf(std::move(graph), "pytorch-legacy");
}

} // namespace tensorgraft::pytorch
