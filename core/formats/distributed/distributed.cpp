// The folder's `.metadata` is a pickle. Its `state_dict_metadata` gives each dotted name a size and chunks,
// or marks it as a plain value. Its `storage_data` maps a name and a chunk's offsets to a range of a .distcp
// file. Its `planner_data` gives the path behind each name. Ranks that save without collectives each write
// such a pickle of their own chunks, as `__<rank>.metadata`.

#include "core/formats/distributed/distributed.h"

#include "core/base/text.h"
#include "core/formats/containers/pickle/describe.h"
#include "core/formats/distributed/chunks.h"
#include "core/formats/distributed/copies.h"
#include "core/formats/distributed/rank_files.h"
#include "core/formats/path_tree.h"
#include "core/tensor/stored.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_set>

namespace tensorgraft {
namespace {

using namespace distributed;
using pickle::Object;

constexpr std::string_view metadataName = ".metadata";
constexpr std::int64_t mostBytesAhead = 1 << 20;
/// A list's empty dicts are not saved.
constexpr std::int64_t maxListGaps = 1 << 16;

/// Of `__3.metadata` or `__3_0.distcp`.
std::optional<std::int64_t> rankOfFile(std::string_view name)
{
    if (!name.starts_with("__") || !(name.ends_with(metadataName) || name.ends_with(".distcp")))
        return std::nullopt;
    return parseInteger(name.substr(2, name.find_first_of("._", 2) - 2));
}

bool recognises(const Input &input)
{
    constexpr std::string_view package = "torch.distributed.";
    if (!input.isFolder()) {
        return input.head.starts_with('\x80') && input.head.find(package) < 32 &&
               input.head.find("state_dict_metadata") != std::string::npos;
    }
    if (!input.folder->hasFile(metadataName))
        return std::ranges::any_of(input.folder->list(),
                                   [](const auto &name) { return rankOfFile(name).has_value(); });
    const ByteSourcePtr file = input.folder->open(metadataName);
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

Shape offsetsOf(const Object &object)
{
    Shape offsets = object.asIntegers();
    if (offsets.size() > maxRank)
        throw Error(fmt::format("a chunk has more than {} axes", maxRank));
    return offsets;
}

bool isCompressed(const Object &place)
{
    const Object *transforms = optionalField(place, "transform_descriptors");
    if (!transforms || transforms->size == 0)
        return false;
    if (transforms->size != 1 || transforms->at(0).text() != "stream.zstd/1")
        throw Error(
            fmt::format("it is stored through {}, which cannot be read", pickle::describe(*transforms)));
    return true;
}

/// The folder that the job saved into, as a text or a path; empty where it is not recorded.
std::string checkpointIdOf(const Object &metadata)
{
    const Object *about = optionalField(metadata, "storage_meta");
    const Object *id = about ? optionalField(*about, "checkpoint_id") : nullptr;
    const Object *parts = id ? id->part(Object::Arguments) : nullptr;
    std::string text(id && !parts ? id->text() : "");
    for (const Object *part : parts ? parts->items() : std::span<const Object *const>())
        text.append(text.empty() || text.ends_with('/') ? "" : "/").append(part->text());
    return text;
}

/// What the metadata of all ranks says of one name.
struct Entry {
    std::string name;
    Path path;
    /// Null for a tensor.
    NodePtr value;
    /// Empty where it cannot be read as numbers.
    std::optional<DType> dtype;
    std::string dtypeName;
    Shape shape;
    std::vector<StoredChunk> chunks;
};

class Reader {
public:
    explicit Reader(const Input &input) : m_input(input) {}

    void add(const ByteSourcePtr &bytes)
    {
        const pickle::Pickle pickle = pickle::unpickle(bytes, 0, bytes->size());
        const Object &metadata = *pickle.root;
        m_ids.insert(checkpointIdOf(metadata));
        Places places;
        const auto stored = field(metadata, "storage_data").entries();
        for (std::size_t i = 0; i < stored.size(); i += 2) {
            const Object *offsets = optionalField(*stored[i], "offset");
            places[{field(*stored[i], "fqn").text(), offsets ? offsetsOf(*offsets) : Shape()}] =
                stored[i + 1];
        }
        std::unordered_map<std::string_view, const Object *> paths;
        const Object *planner = optionalField(metadata, "planner_data");
        const auto planned = planner ? planner->entries() : std::span<const Object *const>();
        for (std::size_t i = 0; i < planned.size(); i += 2)
            paths[planned[i]->text()] = planned[i + 1];

        const auto entries = field(metadata, "state_dict_metadata").entries();
        for (std::size_t i = 0; i < entries.size(); i += 2) {
            const std::string name(entries[i]->text());
            naming(name, [&] {
                Entry entry{name, pathOf(name, paths[name])};
                if (entries[i + 1]->attribute("chunks"))
                    describeTensor(entry, *entries[i + 1], places);
                else
                    entry.value = valueOf(name, places);
                merge(std::move(entry));
            });
        }
    }

    Contents finish()
    {
        gatherLooseWeights();
        PathTree tree;
        for (Entry &entry : m_entries) {
            naming(entry.name, [&] {
                const NodePtr leaf = entry.value ? entry.value : tensorNode(tensorOf(entry));
                m_leaves.insert(leaf.get());
                if (!tree.add(entry.path, leaf))
                    throw Error("another entry has the same place");
            });
        }
        if (m_ids.size() > 1)
            m_contents.problem("ambiguous",
                               "its ranks saved into different folders, so they may not be of one save: " +
                                   printable(listSome({m_ids.begin(), m_ids.end()})));
        m_contents.tree = withLists(tree.build());
        return std::move(m_contents);
    }

private:
    using Places = std::map<std::pair<std::string_view, Shape>, const Object *>;

    void naming(const std::string &name, const std::function<void()> &action) const
    {
        m_input.context.throwIfStopped();
        try {
            action();
        } catch (const FileError &) {
            throw;
        } catch (const Error &error) {
            throw Error(fmt::format("'{}': {}", name, error.what()));
        }
    }

    static Path pathOf(const std::string &name, const Object *steps)
    {
        if (!steps || !steps->isSequence())
            return {{name}};
        Path path;
        for (const Object *step : steps->items())
            path.push_back(step->isString() ? Name{std::string(step->text())}
                                            : Name::integer(step->asInteger()));
        return path;
    }

    /// Some jobs put the model's keys at the top, beside the optimizer, where no root could part them.
    void gatherLooseWeights()
    {
        const auto isLoose = [](const Entry &entry) {
            return entry.path.size() == 1 && (!entry.value || entry.name.find('.') != std::string::npos);
        };
        const auto isOptimizers = [](const Entry &entry) {
            return entry.path.size() > 1 && !entry.value && entry.path[0].text.starts_with("optim");
        };
        const auto isLayers = [&](const Entry &entry) {
            return isLoose(entry) && entry.name.find('.') != std::string::npos;
        };
        const auto isModels = [](const Entry &entry) {
            return !entry.path.empty() && entry.path[0].text == "model";
        };
        if (std::ranges::none_of(m_entries, isLayers) || std::ranges::none_of(m_entries, isOptimizers) ||
            std::ranges::any_of(m_entries, isModels))
            return;
        for (Entry &entry : m_entries) {
            if (isLoose(entry))
                entry.path.insert(entry.path.begin(), Name{"model"});
        }
    }

    /// The keys of dicts are saved as text, so integers are places in a list. They come in the order of the
    /// ranks that wrote them.
    NodePtr withLists(const NodePtr &node)
    {
        if (m_leaves.contains(node.get()))
            return node;
        Node result = *node;
        std::map<std::int64_t, NodePtr> byPlace;
        for (Child &child : result.children) {
            child.node = withLists(child.node);
            if (const std::int64_t place = parseInteger(child.name.text).value_or(-1);
                child.name.kind == Name::Kind::Integer && place >= 0)
                byPlace[place] = child.node;
        }
        if (byPlace.empty() || byPlace.size() != result.children.size())
            return std::make_shared<Node>(std::move(result));
        std::vector<NodePtr> items;
        for (const auto &[place, item] : byPlace) {
            const std::int64_t gap = place - std::ssize(items);
            if (gap > maxListGaps - m_listGaps)
                throw Error(fmt::format("its lists lack more than {} items", maxListGaps));
            m_listGaps += gap;
            items.resize(place, valueNode({}));
            items.push_back(item);
        }
        return sequenceNode(Node::Kind::List, items);
    }

    /// Each range is handed out once, which bounds the work by the size of the metadata.
    StoredRange takeRange(std::string_view name, const Shape &offsets, Places &places)
    {
        const auto found = places.extract({name, offsets});
        if (!found)
            throw Error("the metadata does not say where it is stored");
        const Object &place = *found.mapped();
        const std::string fileName(field(place, "relative_path").text());
        std::shared_ptr<const DataFile> &file = m_files[fileName];
        if (!file) {
            // A path that leads out is told as such.
            m_input.folder->resolve(fileName);
            if (!m_input.folder->hasFile(fileName))
                throw FileError(m_input.path, fmt::format("its shard {} is missing", fileName));
            file = std::make_shared<DataFile>(m_input.folder->open(fileName));
        }
        StoredRange range{file, field(place, "offset").asInteger(), field(place, "length").asInteger(),
                          isCompressed(place)};
        file->bytes()->requireRange(range.offset, range.length, fmt::format("'{}'", name));
        return range;
    }

    NodePtr valueOf(std::string_view name, Places &places)
    {
        const Contents contents = readValue(takeRange(name, {}, places));
        for (const Finding &finding : contents.findings)
            m_contents.findings.emplace_back(Finding{finding.diagnostic})
                .diagnostic.message.insert(0, fmt::format("'{}': ", name));
        return contents.tree;
    }

    void describeTensor(Entry &entry, const Object &description, Places &places)
    {
        const Object &properties = field(description, "properties");
        const Object *state = properties.part(Object::State);
        const Object &type = state && state->isSequence() ? state->at(0) : field(properties, "dtype");
        entry.dtypeName = pickle::describe(type);
        entry.shape = field(description, "size").asIntegers();
        const std::optional<DType> dtype = findDType(type.text());
        if (!dtype || !hasWholeBytes(*dtype))
            return;
        entry.dtype = dtype;
        std::set<std::pair<Shape, Shape>> met;
        const Object &chunks = field(description, "chunks");
        for (std::int64_t i = 0; i < chunks.size; ++i) {
            Shape offsets = offsetsOf(field(chunks.at(i), "offsets"));
            Shape sizes = field(chunks.at(i), "sizes").asIntegers();
            if (elementCount(sizes) > 0 && met.emplace(offsets, sizes).second) {
                StoredRange range = takeRange(entry.name, offsets, places);
                entry.chunks.push_back({std::move(range), std::move(offsets), std::move(sizes)});
            }
        }
    }

    void merge(Entry entry)
    {
        const auto [place, isNew] = m_byName.try_emplace(entry.name, m_entries.size());
        if (isNew) {
            m_entries.push_back(std::move(entry));
            return;
        }
        Entry &known = m_entries[place->second];
        if (known.dtypeName != entry.dtypeName || known.shape != entry.shape) {
            const auto text = [](const Entry &each) {
                return each.value ? "a plain value" : each.dtypeName + ' ' + formatShape(each.shape);
            };
            throw Error(fmt::format("one rank has it as {} and another as {}, so they are not of one save",
                                    text(known), text(entry)));
        }
        if (known.value && entry.value)
            requireSameStep(entry.name, *known.value, *entry.value);
        std::ranges::move(entry.chunks, std::back_inserter(known.chunks));
    }

    static TensorPtr tensorOf(Entry &entry)
    {
        if (!entry.dtype)
            return shapeOnlyTensor(DType::Opaque, entry.shape, "its dtype cannot be read as numbers",
                                   entry.dtypeName);
        if (elementCount(entry.shape) == 0)
            return tensorInMemory(*entry.dtype, entry.shape, "");
        return tiledWithCopies(lazyChunks(entry.name, *entry.dtype, std::move(entry.chunks)), entry.shape,
                               entry.name);
    }

    const Input &m_input;
    Contents m_contents{.format = "pytorch-distributed"};
    std::vector<Entry> m_entries;
    std::unordered_map<std::string, std::size_t> m_byName;
    std::unordered_map<std::string, std::shared_ptr<const DataFile>> m_files;
    std::set<std::string> m_ids;
    std::unordered_set<const Node *> m_leaves;
    std::int64_t m_listGaps = 0;
};

/// One for each rank up to the last that left any file.
std::vector<std::string> metadataOfRanks(const Folder &folder)
{
    std::int64_t last = 0;
    bool hasAny = false;
    for (const std::string &name : folder.list()) {
        const std::optional<std::int64_t> rank = rankOfFile(name);
        last = std::max(last, rank.value_or(0));
        hasAny = hasAny || (rank && name.ends_with(metadataName));
    }
    if (!hasAny)
        throw Error("it has the shards of a torch.distributed.checkpoint, but their hidden file .metadata is "
                    "missing");
    if (last >= maxRanks)
        throw Error(fmt::format("it has a file of rank {}, past the limit of {} ranks", last, maxRanks));
    std::vector<std::string> names;
    for (std::int64_t rank = 0; rank <= last; ++rank) {
        if (!folder.hasFile(names.emplace_back(fmt::format("__{}{}", rank, metadataName))))
            throw Error(fmt::format("its file {} is missing", names.back()));
    }
    return names;
}

Contents read(const Input &input)
{
    Reader reader(input);
    const bool isByRank = input.isFolder()
                              ? !input.folder->hasFile(metadataName)
                              : rankOfFile(input.path.substr(input.path.rfind('/') + 1)).has_value();
    if (!isByRank) {
        reader.add(input.isFolder() ? input.folder->open(metadataName) : input.bytes);
        Contents contents = reader.finish();
        if (input.isFolder() && input.folder->hasFile("__0.metadata"))
            contents.problem("ambiguous",
                             "it has both .metadata and __0.metadata, so one save was written over "
                             "another; name the file of the later one");
        return contents;
    }
    const std::vector<std::string> names = metadataOfRanks(*input.folder);
    for (std::size_t rank = 0; rank < names.size(); ++rank) {
        readRanksAhead(
            *input.folder, rank, names.size(), [&](std::size_t next) { return names[next]; },
            [](const ByteSourcePtr &file) { file->readText(0, std::min(file->size(), mostBytesAhead)); },
            input.context);
        const ByteSourcePtr bytes = input.folder->open(names[rank]);
        try {
            reader.add(bytes);
        } catch (const FileError &) {
            throw;
        } catch (const Error &error) {
            throw FileError(bytes->name(), error.what());
        }
    }
    return reader.finish();
}

} // namespace

Format distributedFormat()
{
    return {.name = "pytorch-distributed", .recognises = recognises, .read = read};
}

} // namespace tensorgraft
