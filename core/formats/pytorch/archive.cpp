#include "core/formats/pytorch/archive.h"

#include "core/base/text.h"
#include "core/formats/pytorch/storage_id.h"

#include <fmt/core.h>

namespace tensorgraft::pytorch {
namespace {

/// A larger pickle may hold arrays, which opening should not read.
constexpr std::int64_t largestChecked = 16 << 20;

} // namespace

Archive::Archive(const ByteSourcePtr &bytes) : m_zip(bytes), m_fileBytes(bytes->size())
{
    const std::optional<std::string> folder = folderOf(m_zip);
    if (!folder)
        throw Error("it is a zip file without the data.pkl of a PyTorch file");
    m_folder = *folder;
    if (!has("byteorder"))
        return;
    const ByteSourcePtr member = open("byteorder");
    const std::string order(trimmed(member->readText(0, std::min<std::int64_t>(member->size(), 16))));
    if (order != "little" && order != "big")
        throw Error(fmt::format("its byte order '{}' is unknown", order));
    m_byteOrder = order == "big" ? ByteOrder::Big : ByteOrder::Little;
}

std::optional<std::string> Archive::folderOf(const ZipArchive &zip)
{
    for (const ZipMember &member : zip.members()) {
        const std::string_view name = std::string_view(member.name).substr(member.name.rfind('/') + 1);
        if (name != "data.pkl" && name != "model.json")
            continue;
        std::string folder = member.name.substr(0, member.name.size() - name.size());
        if (name == "data.pkl" || zip.find(folder + "version"))
            return folder;
    }
    return std::nullopt;
}

ByteSourcePtr Archive::openStructure(const std::string &name) const
{
    using enum ZipArchive::Testing;
    const ZipMember *member = m_zip.find(m_folder + name);
    return m_zip.open(m_folder + name,
                      member && member->size <= largestChecked ? AtFirstRead : OnceReadWhole);
}

void Archive::addIfDamaged(Contents &contents, const std::string &name, const ByteSource &structure)
{
    // Any read tells of a failed test, and the last byte is at hand even in a compressed member.
    std::byte last{};
    structure.read(
        structure.size() - 1, 1, &last, {.onDiagnostic = [&](const Diagnostic &failure) {
            contents.problem(
                failure.kind,
                name + " does not match its checksum, so the file is damaged; download or save it again");
        }});
}

Contents Archive::read(const std::string &name) const
{
    const ByteSourcePtr bytes = openStructure(name + ".pkl");
    Graph graph{
        .pickle = pickle::unpickle(bytes, 0, m_fileBytes), .fileBytes = m_fileBytes, .isTorchFile = true};
    graph.storages.reserve(graph.pickle.persistents.size());
    std::pmr::monotonic_buffer_resource memory;
    struct Viewed {
        StoragePtr storage;
        int views = 0;
    };
    std::pmr::unordered_map<std::string, Viewed> members(&memory);
    members.reserve(graph.pickle.persistents.size());
    std::vector<std::tuple<const pickle::Object *, StorageId, Viewed *>> uses;
    uses.reserve(graph.pickle.persistents.size());
    for (const pickle::Object *persistent : graph.pickle.persistents) {
        if (std::optional<StorageId> id = storageIdOf(*persistent)) {
            Viewed &member = members[id->key];
            ++member.views;
            uses.emplace_back(persistent, std::move(*id), &member);
        }
    }
    for (const auto &[persistent, id, member] : uses) {
        const StorageType &type = storageTypeNamed(id.type);
        // Torch lets empty storages share a key whatever their types.
        if (!member->storage || member->storage->type != &type) {
            using enum ZipArchive::Testing;
            // Of several views some may be dropped, and the member would then never be read whole.
            const ByteSourcePtr stored =
                m_zip.open(m_folder + name + '/' + id.key, member->views > 1 ? AtFirstRead : OnceReadWhole);
            member->storage = storageIn(stored, 0, type, id.count, id.key, m_byteOrder);
        }
        graph.storages[persistent] = member->storage;
    }
    Contents contents = contentsOf(std::move(graph), "pytorch");
    addIfDamaged(contents, name + ".pkl", *bytes);
    return contents;
}

} // namespace tensorgraft::pytorch
