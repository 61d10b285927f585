#include "core/formats/hdf5/writer.h"

#include "core/formats/hdf5/keras_listing.h"
#include "core/formats/hdf5/outline.h"
#include "core/formats/hdf5/rehearsal.h"
#include "core/formats/hdf5/types.h"
#include "core/formats/output_file.h"
#include "core/io/file.h"

namespace tensorgraft::hdf5 {
namespace {

/// Without time stamps, so that the same checkpoint gives the same bytes.
Handle creationProperties(hid_t propertyClass, const Entry &entry)
{
    Handle properties(H5Pcreate(propertyClass));
    checked(H5Pset_obj_track_times(properties, false));
    if (entry.origin && entry.origin->tracksAttributeOrder)
        checked(H5Pset_attr_creation_order(properties, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED));
    return properties;
}

Handle groupProperties(hid_t propertyClass, const Entry &group)
{
    Handle properties = creationProperties(propertyClass, group);
    if (!group.origin || group.origin->tracksOrder)
        checked(H5Pset_link_creation_order(properties, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED));
    return properties;
}

class StructureWriter {
public:
    StructureWriter(Storage &storage, const Entry &root, const Context &context)
        : m_storage(storage), m_context(context),
          m_file(createFile(storage, groupProperties(H5P_FILE_CREATE, root))),
          m_links(H5Pcreate(H5P_LINK_CREATE)), m_copies(H5Pcreate(H5P_OBJECT_COPY))
    {
        checked(H5Pset_char_encoding(m_links, H5T_CSET_UTF8));
        checked(H5Pset_copy_object(m_copies, H5O_COPY_WITHOUT_ATTR_FLAG));
    }

    std::vector<Placement> write(const Entry &root)
    {
        fill(Handle(H5Gopen2(m_file, "/", H5P_DEFAULT)), root);
        m_file.close();
        return std::move(m_placements);
    }

private:
    void fill(hid_t object, const Entry &entry)
    {
        for (const std::string &name : entry.keptAttributes)
            copyAttribute(entry.origin->object.open(), object, name);
        for (const auto &[name, text] : entry.newAttributes)
            writeText(object, name, text);
        if (entry.listing != Listing::None)
            writeTexts(object, listingAttribute(entry.listing), entry.listed);
        for (const Entry &child : entry.children) {
            m_context.throwIfStopped();
            m_storage.rethrowFailure();
            noteRehearsalProgress(child.copyOf ? child.copyOf->file->bytes()->size() : 0);
            if (child.kind == Entry::Kind::Link)
                createLink(object, child);
            else if (child.kind == Entry::Kind::Dataset || child.kind == Entry::Kind::Copy)
                createOrShare(object, child);
            else
                fill(create(object, child), child);
        }
    }

    void createOrShare(hid_t group, const Entry &entry)
    {
        const auto [first, isNew] = m_pathOfDataset.try_emplace(entry.dataset, entry.key);
        if (isNew)
            fill(create(group, entry), entry);
        else
            checked(H5Lcreate_hard(m_file, first->second.c_str(), group, entry.name.c_str(), m_links,
                                   H5P_DEFAULT));
    }

    void createLink(hid_t group, const Entry &entry)
    {
        const Link &link = *entry.link;
        const char *name = entry.name.c_str();
        checked(link.file.empty() ? H5Lcreate_soft(link.path.c_str(), group, name, m_links, H5P_DEFAULT)
                                  : H5Lcreate_external(link.file.c_str(), link.path.c_str(), group, name,
                                                       m_links, H5P_DEFAULT));
    }

    Handle create(hid_t group, const Entry &entry)
    {
        const char *name = entry.name.c_str();
        const auto dataset = [&](hid_t type, hid_t space) {
            const Handle properties = creationProperties(H5P_DATASET_CREATE, entry);
            if (entry.tensor) {
                checked(H5Pset_alloc_time(properties, H5D_ALLOC_TIME_EARLY));
                checked(H5Pset_fill_time(properties, H5D_FILL_TIME_NEVER));
            }
            return Handle(H5Dcreate2(group, name, type, Handle(space), m_links, properties, H5P_DEFAULT));
        };
        switch (entry.kind) {
        case Entry::Kind::Group:
            return Handle(
                H5Gcreate2(group, name, m_links, groupProperties(H5P_GROUP_CREATE, entry), H5P_DEFAULT));
        case Entry::Kind::Copy:
            try {
                checked(H5Ocopy(entry.copyOf->open(), ".", group, name, m_copies, m_links));
            } catch (const Error &error) {
                entry.copyOf->file->fail(entry.copyOf->key, error);
            }
            return Handle(H5Oopen(group, name, H5P_DEFAULT));
        case Entry::Kind::Nothing: return dataset(H5T_IEEE_F32LE, H5Screate(H5S_NULL));
        case Entry::Kind::Text: {
            Handle made = dataset(textType(), H5Screate(H5S_SCALAR));
            const char *text = entry.text.c_str();
            checked(
                H5Dwrite(made, textType(), H5S_ALL, H5S_ALL, H5P_DEFAULT, static_cast<const void *>(&text)));
            return made;
        }
        default: break;
        }
        const std::vector<hsize_t> sizes(entry.tensor->shape().begin(), entry.tensor->shape().end());
        const hid_t space = sizes.empty() ? H5Screate(H5S_SCALAR)
                                          : H5Screate_simple(int(sizes.size()), sizes.data(), nullptr);
        Handle made = dataset(typeFor(entry.tensor->dtype()), space);
        if (entry.tensor->count() > 0)
            m_placements.push_back({entry.key, entry.tensor, checked(std::int64_t(H5Dget_offset(made)))});
        return made;
    }

    Storage &m_storage;
    const Context &m_context;
    Handle m_file;
    Handle m_links;
    Handle m_copies;
    std::vector<Placement> m_placements;
    std::unordered_map<std::string, std::string> m_pathOfDataset;
};

/// The first HDF5 file that the library will copy something from, or null.
const SourceFile *sourceOf(const Entry &entry)
{
    if (entry.copyOf || !entry.keptAttributes.empty())
        return (entry.copyOf ? entry.copyOf : &entry.origin->object)->file.get();
    for (const Entry &child : entry.children) {
        if (const SourceFile *source = sourceOf(child))
            return source;
    }
    return nullptr;
}

std::vector<Placement> writeStructure(const Entry &root, OutputFile &file)
{
    Storage storage;
    // The library reads back what has left its cache.
    storage.read = [&](std::int64_t offset, std::int64_t length, std::byte *out) {
        File::open(file.path())->read(offset, length, out);
    };
    storage.write = [&](std::int64_t offset, std::string_view bytes) { file.write(offset, bytes); };
    const Lock lock;
    try {
        std::vector<Placement> placements = StructureWriter(storage, root, file.context()).write(root);
        storage.rethrowFailure();
        return placements;
    } catch (const Error &) {
        storage.rethrowFailure();
        throw;
    }
}

void rehearseStructure(const Outline &outline, OutputFile &file)
{
    if (const SourceFile *source = sourceOf(outline.root)) {
        // The rehearsal writes the very bytes that the real run writes again.
        const Lock lock;
        rehearse(
            *source->bytes(), [&] { writeStructure(outline.root, file); }, file.context(),
            Rehearsed::Copying);
    }
}

} // namespace

Diagnostics check(const Checkpoint &output)
{
    return Outline(output).losses.diagnostics();
}

void rehearseWriting(const Checkpoint &output, OutputFile &file)
{
    rehearseStructure(Outline(output), file);
}

void write(const Checkpoint &output, OutputFile &file)
{
    const Outline outline(output);
    outline.losses.requireWritable();
    rehearseStructure(outline, file);
    file.writeTensors(writeStructure(outline.root, file));
}

} // namespace tensorgraft::hdf5
