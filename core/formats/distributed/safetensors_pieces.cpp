// The files are `shard-<rank>-model-<part>-of-<parts>.safetensors`, all counted from 1. The metadata
// `DCP_SHARDING_INFO` of each is JSON that gives every tensor's `saved_offsets`. Nothing states the whole
// shapes, or how many ranks there were.

#include "core/formats/distributed/safetensors_pieces.h"

#include "core/base/checked.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/formats/distributed/copies.h"
#include "core/formats/distributed/rank_files.h"
#include "core/formats/safetensors/header.h"
#include "core/tensor/stored.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace tensorgraft::distributed {
namespace {

constexpr std::string_view placesKey = "DCP_SHARDING_INFO";

struct FileName {
    std::int64_t rank = 0;
    std::int64_t part = 0;
    std::int64_t parts = 0;
};

std::optional<FileName> parseFileName(std::string_view name)
{
    constexpr std::string_view suffix = ".safetensors";
    if (!name.starts_with("shard-") || !name.ends_with(suffix))
        return std::nullopt;
    const std::vector<std::string> words = splitText(name.substr(0, name.size() - suffix.size()), '-');
    if (words.size() != 6 || words[2] != "model" || words[4] != "of")
        return std::nullopt;
    const auto number = [&](std::size_t i) { return parseInteger(words[i]).value_or(0); };
    const FileName parsed{number(1), number(3), number(5)};
    return parsed.rank > 0 && parsed.part > 0 ? std::optional(parsed) : std::nullopt;
}

bool recognises(const Input &input)
{
    if (!input.isFolder())
        return false;
    const std::vector<std::string> names = input.folder->list();
    // They may have been consolidated in place.
    const auto isWhole = [](const std::string &name) {
        return name.starts_with("model") && name.find(".safetensors") != std::string::npos;
    };
    return std::ranges::any_of(names, [](const auto &name) { return parseFileName(name).has_value(); }) &&
           std::ranges::none_of(names, isWhole);
}

struct Gathered {
    std::string key;
    std::vector<StoredPiece> pieces;
    /// As far as the pieces reach.
    Shape shape;

    void add(StoredPiece piece)
    {
        const Shape &sizes = piece.tensor->shape();
        if (pieces.empty())
            shape = sizes;
        if (sizes.size() != shape.size() || piece.offsets.size() != shape.size())
            throw Error(fmt::format("the pieces of '{}' differ in their number of axes", key));
        for (std::size_t axis = 0; axis < shape.size() && piece.tensor->count() > 0; ++axis)
            shape[axis] = std::max(shape[axis], checkedAdd(piece.offsets[axis], sizes[axis]));
        pieces.push_back(std::move(piece));
    }
};

/// Whether the shapes show that no rank comes after the last. Either torch would have cut an uneven tensor
/// into smaller pieces for more ranks. Or the joined sizes are met again as uncut ones, as one layer's
/// outputs are the next one's inputs, and no less often than with any larger number of ranks.
bool showsLastRank(const std::vector<Gathered> &tensors, std::int64_t ranks)
{
    std::set<std::int64_t> joined;
    std::set<std::int64_t> uncut;
    for (const auto &[key, pieces, shape] : tensors) {
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            const std::int64_t first = pieces.front().tensor->shape()[axis];
            const std::int64_t last = pieces.back().tensor->shape()[axis];
            if (std::ssize(pieces) == ranks && last > 0 && last < first &&
                pieces.back().offsets[axis] == checkedMultiply(first, ranks - 1) &&
                (shape[axis] - 1) / (ranks + 1) + 1 < first)
                return true;
            if (first < shape[axis] || (ranks == 1 && axis == 0))
                joined.insert(shape[axis]);
            else if (axis > 0)
                uncut.insert(shape[axis]);
        }
    }
    const auto matchesWith = [&](std::int64_t supposed) {
        return std::ranges::count_if(joined, [&](std::int64_t size) {
            const std::int64_t scaled = checkedMultiply(size, supposed);
            return scaled % ranks == 0 && uncut.contains(scaled / ranks);
        });
    };
    const std::ptrdiff_t matches = matchesWith(ranks);
    for (std::int64_t more = ranks + 1; more <= 16 * ranks && matches > 0; ++more) {
        if (matchesWith(more) > matches)
            return false;
    }
    return matches > 0;
}

/// The first few of the files that would be there if every rank had written every part.
std::vector<std::string> absentFiles(const Folder &folder, const FileName &last)
{
    std::vector<std::string> absent;
    for (std::int64_t rank = 1; rank <= last.rank; ++rank) {
        for (std::int64_t part = 1; part <= last.parts && absent.size() < 3; ++part) {
            std::string name =
                fmt::format("shard-{:05}-model-{:05}-of-{:05}.safetensors", rank, part, last.parts);
            if (!folder.hasFile(name))
                absent.push_back(std::move(name));
        }
    }
    return absent;
}

Contents read(const Input &input)
{
    Contents whole{.format = "safetensors", .nests = false, .orderHasMeaning = false};
    std::vector<Gathered> tensors;
    std::unordered_map<std::string, std::size_t> places;
    FileName last;
    std::vector<std::string> names = input.folder->list();
    std::erase_if(names, [](const std::string &name) { return !parseFileName(name); });
    for (std::size_t index = 0; index < names.size(); ++index) {
        const std::string &name = names[index];
        const std::optional<FileName> parsed = parseFileName(name);
        input.context.throwIfStopped();
        if (parsed->rank > maxRanks)
            throw Error(fmt::format("{} is past the limit of {} ranks", name, maxRanks));
        if (last.rank > 0 && parsed->parts != last.parts)
            throw Error(fmt::format("{} is not of the same save as the files before it, which are of {}",
                                    name, counted(last.parts, "part")));
        last = *parsed;
        readRanksAhead(
            *input.folder, index, names.size(), [&](std::size_t next) { return names[next]; },
            [](const ByteSourcePtr &file) { safetensors::read(file); }, input.context);
        const ByteSourcePtr bytes = input.folder->open(name);
        try {
            const Contents file = safetensors::read(bytes);
            addFindingsOf(whole, file, name);
            for (auto &[key, piece] : piecesIn(file)) {
                const auto [place, isNew] = places.try_emplace(key, tensors.size());
                (isNew ? tensors.emplace_back(Gathered{key}) : tensors[place->second]).add(std::move(piece));
            }
        } catch (const FileError &) {
            throw;
        } catch (const Error &error) {
            throw FileError(bytes->name(), error.what());
        }
    }

    const std::vector<std::string> absent = absentFiles(*input.folder, last);
    const std::string absence = "it lacks " + joinText(absent, ", ");
    std::vector<Child> children;
    children.reserve(tensors.size());
    for (const auto &[key, pieces, shape] : tensors) {
        try {
            children.push_back(
                {{key},
                 tensorNode(elementCount(shape) == 0 ? tensorInMemory(pieces[0].tensor->dtype(), shape, "")
                                                     : tiledWithCopies(pieces, shape, key))});
        } catch (const Error &error) {
            throw Error(fmt::format("{}'{}': {}", absent.empty() ? "" : absence + "; ", key, error.what()));
        }
    }
    if (!absent.empty()) {
        whole.problem("partial",
                      absence + "; unless those had nothing to hold, tensors are absent or cut short");
    } else if (!showsLastRank(tensors, last.rank)) {
        whole.problem(
            "partial",
            fmt::format("it has the pieces of {}, and neither they nor their shapes show that the job "
                        "had no more; if it had, the tensors are cut short",
                        counted(last.rank, "rank")));
    }
    whole.tree = mapNode(std::move(children));
    return whole;
}

const std::string *placesOf(const Contents &file)
{
    const auto found = std::ranges::find(file.metadata, placesKey, &Metadata::value_type::first);
    return found == file.metadata.end() ? nullptr : &found->second;
}

} // namespace

Format safetensorsPiecesFormat()
{
    return {.name = "safetensors pieces", .recognises = recognises, .read = read};
}

std::vector<std::pair<std::string, StoredPiece>> piecesIn(const Contents &file)
{
    const std::string *json = placesOf(file);
    if (!json)
        throw Error(fmt::format("its metadata lacks {}, which says where its tensors belong", placesKey));
    const Value places = parseJson(*json);
    std::unordered_map<std::string_view, const Value *> byKey;
    for (const Field &field : places.asMap())
        byKey[field.name] = &field.value;
    std::vector<std::pair<std::string, StoredPiece>> pieces;
    for (const Child &child : file.tree->children) {
        const auto found = byKey.find(child.name.text);
        if (found == byKey.end())
            throw Error(fmt::format("its {} lacks '{}'", placesKey, child.name.text));
        pieces.emplace_back(child.name.text,
                            StoredPiece{found->second->at("saved_offsets").asIntegers(), child.node->tensor});
    }
    return pieces;
}

void addIfPieces(Contents &found, const Contents &file, const std::string &path)
{
    const std::string *json = placesOf(file);
    if (!json)
        return;
    const auto startsInside = [](const Field &field) {
        const Value *offsets = field.value.find("saved_offsets");
        return offsets && std::ranges::any_of(offsets->asIntegers(), [](std::int64_t at) { return at != 0; });
    };
    const Value places = parseJson(*json);
    if (parseFileName(path.substr(path.rfind('/') + 1)) || std::ranges::any_of(places.asMap(), startsInside))
        found.problem("partial", "it has only one rank's pieces of the tensors; name the folder in which all "
                                 "ranks saved theirs, with save_distributed=True");
}

} // namespace tensorgraft::distributed
