#include "core/formats/distributed/rank_files.h"

#include "core/base/text.h"
#include "core/formats/distributed/copies.h"
#include "core/formats/distributed/rank_part.h"
#include "core/formats/input_checks.h"
#include "core/formats/pytorch/archive.h"
#include "core/formats/pytorch/distributed_tensors.h"
#include "core/io/paths.h"
#include "core/tensor/stored.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

namespace tensorgraft::distributed {
namespace {

constexpr std::int64_t mostSearched = 16 << 20;
/// The headers of all ranks may be more than is kept of what was fetched.
constexpr std::size_t ranksAtOnce = 16;

/// What the files have at one key. A file is merged in and let go, since its pickle is many times larger.
struct Place {
    Name name;
    /// From the first file that has it.
    NodePtr node;
    std::size_t file = 0;
    /// With the pieces of all files.
    std::optional<RankPart> whole;
    Tensors copies;
    std::vector<Place> children;
    std::unordered_map<std::string, std::size_t> childByName;
};

std::string describe(const std::optional<RankPart> &part)
{
    if (!part)
        return "no part of a whole";
    return fmt::format("{} {} as {}", part->dtype ? dtypeName(*part->dtype) : "a tensor",
                       formatShape(part->shape), part->layout);
}

class Joiner {
public:
    Joiner(const Folder &folder, const std::vector<std::string> &names) : m_folder(folder), m_names(names) {}

    Contents run(const Context &context)
    {
        Place top;
        for (m_file = 0; m_file < m_names.size(); ++m_file) {
            context.throwIfStopped();
            readRanksAhead(
                m_folder, m_file, m_names.size(), [&](std::size_t next) { return m_names[next]; },
                readRankFile, context);
            Contents file = readRankFile(m_folder.open(m_names[m_file]));
            const auto isOfParts = [](const Finding &finding) {
                return finding.diagnostic.message.starts_with(pytorch::ranksPartCause);
            };
            std::erase_if(file.findings, isOfParts);
            addFindingsOf(m_contents, file, m_names[m_file]);
            m_hasParts = false;
            merge(top, file.tree, {});
            if (!m_hasParts)
                throw Error(
                    fmt::format("{} is named like the ranks' files, but holds no rank's part of anything",
                                m_names[m_file]));
        }
        m_contents.tree = build(top, {});
        if (const std::string lack = absence(); !lack.empty())
            m_contents.problem("partial", lack + "; whatever only those hold is absent");
        addFor(m_terms,
               "these are terms of a sum that the ranks have yet to reduce, and only the first is read; "
               "redistribute them before saving");
        addFor(m_flat, "these are FSDP's flat parameters, and nothing says which weights they hold; save a "
                       "sharded or a full state dict");
        return std::move(m_contents);
    }

private:
    static std::string below(const std::string &key, const Name &name)
    {
        return key.empty() ? name.text : key + '/' + name.text;
    }

    void addFor(const std::unordered_set<const Node *> &nodes, const std::string &cause)
    {
        if (!nodes.empty())
            addProblem(m_contents, "partial", cause, keysWhere(m_contents.tree, [&](const Item &item) {
                           return nodes.contains(item.node.get());
                       }));
    }

    /// Empty when every rank has its file.
    std::string absence() const
    {
        if (std::ssize(m_names) >= m_ranks)
            return {};
        std::vector<std::string> absent;
        for (std::int64_t rank = 0; rank < std::min(m_ranks, maxRanks); ++rank) {
            if (!m_fileOfRank.contains(rank))
                absent.push_back(std::to_string(rank));
        }
        return fmt::format("it has the files of {} of {} ranks, and lacks rank {}", m_names.size(), m_ranks,
                           listSome(absent));
    }

    void noteRank(const RankPart &part)
    {
        m_hasParts = true;
        m_ranks = std::max(m_ranks, part.ranks);
        const std::size_t file =
            part.rank < 0 ? m_file : m_fileOfRank.try_emplace(part.rank, m_file).first->second;
        if (file != m_file)
            throw FileError(
                m_folder.path(),
                fmt::format("{} and {} are both from rank {}; keep only the files of one save in it",
                            m_names[file], m_names[m_file], part.rank));
    }

    void mergePart(Place &place, std::optional<RankPart> part) const
    {
        // A rank outside the mesh has no layout.
        const bool fits =
            place.whole && part && place.whole->shape == part->shape && place.whole->dtype == part->dtype &&
            (place.whole->layout == part->layout || place.whole->layout.empty() || part->layout.empty());
        if (!fits)
            throw Error(fmt::format("it is {}, but in {} it is {}, so they are not of one save",
                                    describe(part), m_names[place.file], describe(place.whole)));
        RankPart &whole = *place.whole;
        whole.isTerm = whole.isTerm || part->isTerm;
        std::ranges::move(part->pieces, std::back_inserter(whole.pieces));
        std::ranges::move(part->sources, std::back_inserter(whole.sources));
    }

    void mergeHere(Place &place, const NodePtr &node, const std::string &key)
    {
        std::optional<RankPart> part = rankPartOf(*node);
        if (part)
            noteRank(*part);
        if (!place.node) {
            place.node = node;
            place.file = m_file;
            place.whole = std::move(part);
        } else if (part || place.whole) {
            mergePart(place, std::move(part));
        } else if ((node->tensor == nullptr) != (place.node->tensor == nullptr) ||
                   (node->kind != place.node->kind && !node->children.empty())) {
            throw Error(
                fmt::format("it is of another kind in {}, so they are not of one save", m_names[place.file]));
        } else {
            requireSameStep(key, *place.node, *node);
        }
        if (!place.whole && node->tensor)
            place.copies.push_back(node->tensor);
    }

    void merge(Place &place, const NodePtr &node, const std::string &key)
    {
        try {
            mergeHere(place, node, key);
        } catch (const FileError &) {
            throw;
        } catch (const Error &error) {
            throw Error(fmt::format("'{}' in {}: {}", key, m_names[m_file], error.what()));
        }
        if (place.whole)
            return;
        for (const Child &child : node->children) {
            const std::string id = (child.name.kind == Name::Kind::Text ? "t" : "#") + child.name.text;
            const auto [found, isNew] = place.childByName.try_emplace(id, place.children.size());
            if (isNew)
                place.children.push_back({child.name});
            merge(place.children[found->second], child.node, below(key, child.name));
        }
    }

    TensorPtr joined(RankPart &whole, const std::string &key)
    {
        if (whole.dtype && elementCount(whole.shape) == 0)
            return tensorInMemory(*whole.dtype, whole.shape, "");
        if (whole.isTerm)
            return tiled(whole.pieces, whole.shape);
        TensorPtr &tied =
            m_joined[{whole.sources, fmt::format("{} {}", formatShape(whole.shape), whole.layout)}];
        if (!tied)
            tied = tiledWithCopies(whole.pieces, whole.shape, key);
        return tied;
    }

    NodePtr leafOf(Place &place, const std::string &key)
    {
        if (place.whole) {
            NodePtr node = tensorNode(joined(*place.whole, key));
            if (place.whole->isTerm)
                m_terms.insert(node.get());
            if (key.ends_with("flat_param"))
                m_flat.insert(node.get());
            return node;
        }
        TensorPtr &tied = m_checked[place.copies];
        if (!tied)
            tied = firstOfCopies(place.copies, key);
        return tied == place.node->tensor ? place.node : tensorNode(tied, place.node->native);
    }

    NodePtr build(Place &place, const std::string &key)
    {
        if (place.whole || !place.copies.empty()) {
            try {
                return leafOf(place, key);
            } catch (const Error &error) {
                const std::string lack = absence();
                throw Error(lack.empty() ? fmt::format("'{}': {}", key, error.what()) : lack);
            }
        }
        if (place.children.empty())
            return place.node;
        Node node = *place.node;
        node.children.clear();
        for (Place &child : place.children)
            node.children.push_back({child.name, build(child, below(key, child.name))});
        return std::make_shared<Node>(std::move(node));
    }

    const Folder &m_folder;
    const std::vector<std::string> &m_names;
    Contents m_contents{.format = "pytorch"};
    std::size_t m_file = 0;
    bool m_hasParts = false;
    std::int64_t m_ranks = 0;
    std::map<std::int64_t, std::size_t> m_fileOfRank;
    std::map<std::pair<Tensors, std::string>, TensorPtr> m_joined;
    std::map<Tensors, TensorPtr> m_checked;
    std::unordered_set<const Node *> m_terms;
    std::unordered_set<const Node *> m_flat;
};

} // namespace

Contents readRankFile(const ByteSourcePtr &bytes)
{
    try {
        const pytorch::Archive archive(bytes);
        Contents contents = archive.read();
        archive.zip().addProblemsTo(contents);
        return contents;
    } catch (const FileError &) {
        throw;
    } catch (const Error &error) {
        throw FileError(bytes->name(), error.what());
    }
}

void readRanksAhead(const Folder &folder, std::size_t index, std::size_t count,
                    const std::function<std::string(std::size_t)> &nameOf,
                    const std::function<void(const ByteSourcePtr &)> &read, const Context &context)
{
    if (index % ranksAtOnce != 0)
        return;
    std::vector<std::string> names;
    for (std::size_t next = index; next < std::min(index + ranksAtOnce, count); ++next)
        names.push_back(nameOf(next));
    readAhead(folder.path(), names, context,
              [&](const std::string &name, const Context & /*quiet*/) { read(folder.open(name)); });
}

void addFindingsOf(Contents &whole, const Contents &file, const std::string &name)
{
    for (const Finding &finding : file.findings)
        whole.findings.emplace_back(Finding{finding.diagnostic}).diagnostic.message.insert(0, name + ": ");
}

bool holdsRankParts(const ByteSourcePtr &bytes)
{
    if (!ZipArchive::recognises(bytes->readText(0, std::min<std::int64_t>(bytes->size(), 64))))
        return false;
    const ByteSourcePtr pickle = pytorch::Archive(bytes).open("data.pkl");
    const std::string text = pickle->readText(0, std::min(pickle->size(), mostSearched));
    return text.find("torch.distributed.") != std::string::npos &&
           (text.find("DTensorSpec") != std::string::npos ||
            text.find("ShardedTensorMetadata") != std::string::npos);
}

Contents joinRankFiles(const Folder &folder, const std::vector<std::string> &names, const Context &context)
{
    if (std::ssize(names) > maxRanks)
        throw Error(fmt::format("it has {} files of ranks, over the limit of {}", names.size(), maxRanks));
    return Joiner(folder, names).run(context);
}

} // namespace tensorgraft::distributed
