#include "core/formats/hdf5/reader.h"

#include "core/base/text.h"
#include "core/formats/hdf5/dataset.h"
#include "core/formats/hdf5/keras_listing.h"
#include "core/formats/hdf5/rehearsal.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

namespace tensorgraft::hdf5 {
namespace {

constexpr std::size_t maxLinks = 1'000'000;

struct LinkInfo {
    std::string name;
    H5L_info_t info;
    /// Its place in a Keras listing, and the listed paths below it.
    std::size_t rank = std::numeric_limits<std::size_t>::max();
    std::vector<std::string> listedBelow;
};

NodePtr unfollowed(std::string typeName, std::shared_ptr<Link> link)
{
    std::string target = "to " + (link->file.empty() ? "" : link->file + ':') + link->path;
    return std::make_shared<Node>(Node{.kind = Node::Kind::Object,
                                       .value = std::move(target),
                                       .typeName = std::move(typeName),
                                       .native = std::move(link)});
}

class TreeReader {
public:
    TreeReader(const ByteSourcePtr &bytes, const ByteSourcePtr &values, const Context &context)
        : m_file(std::make_shared<SourceFile>(bytes, values)), m_context(context),
          m_insideOnly(H5Pcreate(H5P_LINK_ACCESS))
    {
        const auto refuse = [](const char *, const char *, const char *, const char *, unsigned *, hid_t,
                               void *) -> herr_t { return -1; };
        checked(H5Pset_elink_cb(m_insideOnly, refuse, nullptr));
    }

    Contents read()
    {
        try {
            const Handle root(H5Gopen2(m_file->id(), "/", H5P_DEFAULT));
            m_contents.tree = readObject(root, {}, {}, 0);
            const Origin &origin = *originOf(*m_contents.tree);
            for (const Attribute &attribute : origin.attributes) {
                if (attribute.isOneText)
                    m_contents.metadata.emplace_back(attribute.name, readTexts(root, attribute.name).at(0));
            }
            m_contents.format = m_listsLayers || isKeras3(*m_contents.tree) ? "keras" : "hdf5";
            m_contents.orderHasMeaning = m_listsLayers || origin.tracksOrder;
        } catch (const Error &error) {
            m_file->fail({}, error);
        }
        if (!m_outside.empty())
            m_contents.warn("what lies in other files is not read: " + listSome(m_outside));
        return std::move(m_contents);
    }

private:
    static bool isKeras3(const Node &root)
    {
        const auto hasVariables = [](const Node &node) {
            return node.child("vars") && node.child("vars")->kind == Node::Kind::Map;
        };
        const Node *layers = root.child("layers");
        return hasVariables(root) ||
               (layers && std::ranges::any_of(layers->children,
                                              [&](const Child &layer) { return hasVariables(*layer.node); }));
    }

    /// Null for a group that is still being read, so that a link to it would close a cycle.
    NodePtr readObject(hid_t object, const std::string &key, std::vector<std::string> listed,
                       std::size_t depth)
    {
        m_context.throwIfStopped();
        noteRehearsalProgress();
        H5O_info_t info{};
        checked(H5Oget_info2(object, &info, H5O_INFO_BASIC));
        if (const auto [known, isNew] = m_nodes.try_emplace(info.addr); !isNew)
            return known->second;

        const auto origin = std::make_shared<Origin>();
        origin->object = {m_file, info.addr, key};
        if (const auto found = m_listedAt.find(key); found != m_listedAt.end())
            origin->listedAt = found->second;
        origin->attributes = listAttributes(object);
        origin->tracksAttributeOrder = tracksAttributeOrder(object);
        origin->canBeCopied = info.type == H5O_TYPE_NAMED_DATATYPE;
        NodePtr node = info.type == H5O_TYPE_GROUP     ? readGroup(object, origin, std::move(listed), depth)
                       : info.type == H5O_TYPE_DATASET ? datasetNode(object, origin)
                                                       : objectNode("HDF5 datatype", {}, origin);
        if (info.type == H5O_TYPE_DATASET &&
            (node->tensor ? node->tensor->storedAs() == "external storage" : !origin->canBeCopied)) {
            noteOutside(key);
        }
        return m_nodes[info.addr] = std::move(node);
    }

    void noteOutside(const std::string &key) { m_outside.push_back("'" + printable(key) + "'"); }

    /// In Keras's order, else in order of creation where the file tracks that, else by name.
    std::vector<LinkInfo> listLinks(hid_t group, const std::vector<std::string> &listed)
    {
        std::vector<LinkInfo> links;
        const auto note = [](hid_t, const char *name, const H5L_info_t *info, void *data) -> herr_t {
            auto &found = *static_cast<std::vector<LinkInfo> *>(data);
            found.push_back({name, *info});
            return found.size() > maxLinks ? 1 : 0;
        };
        checked(H5Literate(group, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, note, &links));
        m_links += links.size();
        if (m_links > maxLinks)
            throw Error(fmt::format("it has more than {} links", maxLinks));

        std::unordered_map<std::string_view, LinkInfo *> byName;
        for (LinkInfo &link : links)
            byName[link.name] = &link;
        for (std::size_t rank = 0; rank < listed.size(); ++rank) {
            const std::string_view path = listed[rank];
            const std::size_t slash = path.find('/');
            if (const auto found = byName.find(path.substr(0, slash)); found != byName.end()) {
                found->second->rank = std::min(found->second->rank, rank);
                if (slash != path.npos)
                    found->second->listedBelow.emplace_back(path.substr(slash + 1));
            }
        }
        std::ranges::sort(links, [](const LinkInfo &a, const LinkInfo &b) {
            const auto placeOf = [](const LinkInfo &link) {
                return std::pair(link.rank, link.info.corder_valid ? link.info.corder : 0);
            };
            return placeOf(a) != placeOf(b) ? placeOf(a) < placeOf(b) : naturalLess(a.name, b.name);
        });
        return links;
    }

    NodePtr readGroup(hid_t group, const std::shared_ptr<Origin> &origin, std::vector<std::string> listed,
                      std::size_t depth)
    {
        if (depth >= maxTreeDepth)
            throw FileError(m_file->bytes()->name(),
                            fmt::format("its groups nest more than {} deep", maxTreeDepth));
        if (std::vector<std::string> own = readListing(group, *origin); !own.empty())
            listed = std::move(own);
        for (std::size_t i = 0; origin->listing == Listing::Weights && i < listed.size(); ++i)
            m_listedAt.emplace(origin->object.key + (depth > 0 ? "/" : "") + listed[i], m_listedAt.size());
        m_listsLayers = m_listsLayers || origin->listing == Listing::Layers;

        unsigned tracking = 0;
        checked(H5Pget_link_creation_order(Handle(H5Gget_create_plist(group)), &tracking));
        origin->tracksOrder = tracking != 0;

        std::vector<Child> children;
        for (LinkInfo &link : listLinks(group, listed)) {
            const std::string key = origin->object.key + (depth > 0 ? "/" : "") + link.name;
            try {
                children.push_back(readLink(group, link, key, depth + 1));
            } catch (const Error &error) {
                m_file->fail(key, error);
            }
        }
        NodePtr node = mapNode(std::move(children), origin);
        origin->listed = listedNames(*node, origin->listing);
        return node;
    }

    static std::shared_ptr<Link> targetOf(hid_t group, const LinkInfo &link)
    {
        std::string value(std::min<std::size_t>(link.info.u.val_size, 1 << 17), '\0');
        checked(H5Lget_val(group, link.name.c_str(), value.data(), value.size(), H5P_DEFAULT));
        const char *file = "";
        const char *path = value.c_str();
        if (link.info.type == H5L_TYPE_EXTERNAL)
            checked(H5Lunpack_elink_val(value.data(), value.size(), nullptr, &file, &path));
        auto target = std::make_shared<Link>();
        target->hidesWeights = link.info.type == H5L_TYPE_EXTERNAL;
        target->file = file;
        target->path = path;
        return target;
    }

    Child readLink(hid_t group, LinkInfo &link, const std::string &key, std::size_t depth)
    {
        if (link.info.type == H5L_TYPE_HARD) {
            const Handle object(H5Oopen_by_addr(group, link.info.u.address));
            NodePtr node = readObject(object, key, std::move(link.listedBelow), depth);
            return {{link.name}, node ? std::move(node) : objectNode("HDF5 link to a group around it")};
        }
        if (link.info.type == H5L_TYPE_EXTERNAL) {
            noteOutside(key);
            return {{link.name}, unfollowed("HDF5 external link", targetOf(group, link))};
        }
        if (link.info.type != H5L_TYPE_SOFT)
            return {{link.name}, objectNode("HDF5 user-defined link")};
        const hid_t object = H5Oopen(group, link.name.c_str(), m_insideOnly);
        NodePtr node = object < 0 ? nullptr : readObject(Handle(object), key, {}, depth);
        if (!node)
            return {{link.name}, unfollowed("HDF5 soft link", targetOf(group, link))};
        return {{link.name, Name::Kind::Text, targetOf(group, link)}, std::move(node)};
    }

    std::shared_ptr<const SourceFile> m_file;
    const Context &m_context;
    Handle m_insideOnly;
    std::unordered_map<haddr_t, NodePtr> m_nodes;
    std::size_t m_links = 0;
    std::unordered_map<std::string, std::size_t> m_listedAt;
    bool m_listsLayers = false;
    std::vector<std::string> m_outside;
    Contents m_contents;
};

} // namespace

Contents readFile(const ByteSourcePtr &bytes, const ByteSourcePtr &values, const Context &context)
{
    const Lock lock;
    rehearse(*bytes, [&] { TreeReader(bytes, values, {}).read(); }, context);
    return TreeReader(bytes, values, context).read();
}

} // namespace tensorgraft::hdf5
