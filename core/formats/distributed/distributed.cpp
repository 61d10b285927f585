// The folder's `.metadata` is a pickle. Its `state_dict_metadata` gives each dotted name a size and chunks,
// or marks it as a plain value. Its `storage_data` maps a name and a chunk's offsets to a range of a .distcp
// file, and each such range is a whole torch zip file. Its `planner_data` gives the path behind each name.

#include "core/formats/distributed/distributed.h"

#include "core/formats/containers/pickle/describe.h"
#include "core/formats/distributed/tiling.h"
#include "core/formats/path_tree.h"
#include "core/formats/pytorch/archive.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

namespace tensorgraft {
namespace {

using pickle::Object;

constexpr std::string_view metadataName = ".metadata";

bool recognises(const Input &input)
{
    constexpr std::string_view package = "torch.distributed.";
    if (!input.isFolder()) {
        return input.head.starts_with('\x80') && input.head.find(package) < 32 &&
               input.head.find("state_dict_metadata") != std::string::npos;
    }
    if (!input.folder->hasFile(metadataName))
        return input.folder->hasFile("__0_0.distcp");
    const FilePtr file = input.folder->open(metadataName);
    return file->readText(0, std::min<std::int64_t>(file->size(), 64)).find(package) != std::string::npos;
}

const Object &field(const Object &object, std::string_view name)
{
    const Object *found = object.attribute(name);
    if (!found)
        throw Error(fmt::format("{} has no '{}'", pickle::describe(object), name));
    return *found;
}

/// Null where it is absent or None.
const Object *optionalField(const Object &object, std::string_view name)
{
    const Object *found = object.attribute(name);
    return found && found->kind != Object::Kind::None ? found : nullptr;
}

/// Its own small zip file is opened only when the values are needed.
class Chunk final : public Tensor {
public:
    Chunk(DType dtype, Shape shape, ByteSourcePtr bytes)
        : Tensor(dtype, std::move(shape)), m_bytes(std::move(bytes))
    {
    }

private:
    const Tensor &stored() const
    {
        const std::scoped_lock lock(m_mutex);
        if (m_stored)
            return *m_stored;
        try {
            Contents contents = pytorch::Archive(m_bytes).read();
            const TensorPtr tensor = contents.tree->tensor;
            if (!tensor || tensor->dtype() != dtype() || tensor->shape() != shape())
                throw Error(fmt::format("a chunk is not the {} that .metadata says", describe(*this)));
            m_findings = std::move(contents.findings);
            return *(m_stored = tensor);
        } catch (const FileError &) {
            throw;
        } catch (const Error &error) {
            throw FileError(m_bytes->name(), error.what());
        }
    }

    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        stored().read(first, count, out, context);
        for (const Finding &finding : m_findings)
            context.tell({finding.diagnostic.severity, finding.diagnostic.kind,
                          fmt::format("a chunk in {}: {}", m_bytes->name(), finding.diagnostic.message)});
    }

    ByteSourcePtr m_bytes;
    mutable std::mutex m_mutex;
    mutable TensorPtr m_stored;
    /// Set together with m_stored.
    mutable std::vector<Finding> m_findings;
};

class Reader {
public:
    Reader(const Input &input, const Object &metadata) : m_input(input), m_metadata(metadata)
    {
        const auto places = field(metadata, "storage_data").entries();
        for (std::size_t i = 0; i < places.size(); i += 2) {
            const Object *offsets = optionalField(*places[i], "offset");
            m_places[{field(*places[i], "fqn").text(), offsets ? offsetsOf(*offsets) : Shape()}] =
                places[i + 1];
        }
        const Object *planner = optionalField(metadata, "planner_data");
        const auto paths = planner ? planner->entries() : std::span<const Object *const>();
        for (std::size_t i = 0; i < paths.size(); i += 2)
            m_paths[paths[i]->text()] = paths[i + 1];
    }

    Contents read()
    {
        PathTree tree;
        const auto entries = field(m_metadata, "state_dict_metadata").entries();
        for (std::size_t i = 0; i < entries.size(); i += 2) {
            m_input.context.throwIfStopped();
            const std::string_view name = entries[i]->text();
            try {
                if (!tree.add(pathOf(name), entries[i + 1]->attribute("chunks")
                                                ? tensorNode(tensorOf(name, *entries[i + 1]))
                                                : valueOf(name)))
                    throw Error("another entry has the same place");
            } catch (const FileError &) {
                throw;
            } catch (const Error &error) {
                throw Error(fmt::format("'{}': {}", name, error.what()));
            }
        }
        return {.tree = tree.build(), .format = "pytorch-distributed", .findings = std::move(m_findings)};
    }

private:
    static Shape offsetsOf(const Object &object)
    {
        Shape offsets = object.asIntegers();
        if (offsets.size() > maxRank)
            throw Error(fmt::format("a chunk has more than {} axes", maxRank));
        return offsets;
    }

    Path pathOf(std::string_view name) const
    {
        const auto found = m_paths.find(name);
        if (found == m_paths.end() || !found->second->isSequence())
            return {{std::string(name)}};
        Path path;
        for (const Object *step : found->second->items())
            path.push_back(step->isString() ? Name{std::string(step->text())}
                                            : Name::integer(step->asInteger()));
        return path;
    }

    /// Each range is handed out once, which bounds the work by the size of the metadata.
    ByteSourcePtr takeRange(std::string_view name, const Shape &offsets)
    {
        const auto found = m_places.extract({name, offsets});
        if (!found)
            throw Error(".metadata does not say where it is stored");
        const Object &place = *found.mapped();
        if (const Object *transforms = optionalField(place, "transform_descriptors");
            transforms && transforms->size > 0)
            throw Error(
                fmt::format("it is stored through {}, which cannot be read", pickle::describe(*transforms)));
        const std::string_view fileName = field(place, "relative_path").text();
        FilePtr &file = m_files[fileName];
        if (!file && !FileStamp::of(m_input.folder->resolve(fileName)))
            throw FileError(m_input.path, fmt::format("its shard {} is missing", fileName));
        file = file ? file : m_input.folder->open(fileName);
        return subrange(file, field(place, "offset").asInteger(), field(place, "length").asInteger(),
                        fmt::format("'{}'", name));
    }

    NodePtr valueOf(std::string_view name)
    {
        const Contents contents = pytorch::Archive(takeRange(name, {})).read();
        for (const Finding &finding : contents.findings)
            m_findings.emplace_back(Finding{finding.diagnostic})
                .diagnostic.message.insert(0, fmt::format("'{}': ", name));
        return contents.tree;
    }

    TensorPtr tensorOf(std::string_view name, const Object &description)
    {
        const Object &properties = field(description, "properties");
        const Object *state = properties.part(Object::State);
        const Object &type = state && state->isSequence() ? state->at(0) : field(properties, "dtype");
        const std::optional<DType> dtype = findDType(type.text());
        const Shape shape = field(description, "size").asIntegers();
        if (!dtype || !hasWholeBytes(*dtype))
            return shapeOnlyTensor(DType::Opaque, shape, "its dtype cannot be read as numbers",
                                   pickle::describe(type));
        if (elementCount(shape) == 0)
            return tensorInMemory(*dtype, shape, "");

        std::vector<StoredPiece> tiles;
        const Object &chunks = field(description, "chunks");
        for (std::int64_t i = 0; i < chunks.size; ++i) {
            Shape offsets = offsetsOf(field(chunks.at(i), "offsets"));
            Shape sizes = field(chunks.at(i), "sizes").asIntegers();
            const bool isRepeat = !tiles.empty() && !m_places.contains({name, offsets}) &&
                                  std::ranges::find(tiles, offsets, &StoredPiece::offsets) != tiles.end();
            if (elementCount(sizes) > 0 && !isRepeat) {
                TensorPtr chunk = std::make_shared<Chunk>(*dtype, std::move(sizes), takeRange(name, offsets));
                tiles.push_back({std::move(offsets), std::move(chunk)});
            }
        }
        return tiled(std::move(tiles), shape);
    }

    const Input &m_input;
    const Object &m_metadata;
    std::map<std::pair<std::string_view, Shape>, const Object *> m_places;
    std::unordered_map<std::string_view, const Object *> m_paths;
    std::unordered_map<std::string_view, FilePtr> m_files;
    std::vector<Finding> m_findings;
};

Contents read(const Input &input)
{
    if (input.isFolder() && !input.folder->hasFile(metadataName))
        throw Error("it has the shards of a torch.distributed.checkpoint, but their hidden file .metadata is "
                    "missing");
    const ByteSourcePtr bytes = input.isFolder() ? input.folder->open(metadataName) : input.bytes;
    const pickle::Pickle metadata = pickle::unpickle(bytes, 0, bytes->size());
    return Reader(input, *metadata.root).read();
}

} // namespace

Format distributedFormat()
{
    return {.name = "pytorch-distributed", .recognises = recognises, .read = read};
}

} // namespace tensorgraft
