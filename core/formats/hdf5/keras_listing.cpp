#include "core/formats/hdf5/keras_listing.h"

#include "core/base/text.h"

#include <algorithm>

namespace tensorgraft::hdf5 {
namespace {

/// Shared groups can make a small file a vast tree.
constexpr std::int64_t maxListedEntries = 1'000'000;

struct Listed {
    std::string path;
    std::optional<std::size_t> formerPlace;
};

/// A nested model lists all its trainable weights first, which no tree can show. New weights stay where they
/// are.
void restoreFormerOrder(std::vector<Listed> &entries)
{
    std::vector<Listed> known;
    std::ranges::copy_if(entries, std::back_inserter(known),
                         [](const Listed &one) { return one.formerPlace.has_value(); });
    std::ranges::stable_sort(known, {}, &Listed::formerPlace);
    auto next = known.begin();
    for (Listed &entry : entries) {
        if (entry.formerPlace)
            entry = std::move(*next++);
    }
}

void collect(const Node &group, Listing listing, const std::string &prefix, std::vector<Listed> &names,
             std::int64_t &visited)
{
    for (const Child &child : group.children) {
        if (++visited > maxListedEntries)
            throw Error("a Keras group holds more than " + std::to_string(maxListedEntries) + " entries");
        const Node &node = *child.node;
        const Origin *origin = originOf(node);
        const bool isLayer = node.kind == Node::Kind::Map && (!origin || origin->listing == Listing::Weights);
        const std::string path = prefix + child.name.text;
        if (listing == Listing::Weights ? node.kind != Node::Kind::Tensor : !isLayer)
            collect(node, listing, path + '/', names, visited);
        else if (listing == Listing::Weights || path != "top_level_model_weights")
            names.push_back({path, origin ? origin->listedAt : std::nullopt});
    }
}

} // namespace

std::string listingAttribute(Listing listing)
{
    return listing == Listing::Layers ? "layer_names" : "weight_names";
}

bool isPartOf(Listing listing, std::string_view attribute)
{
    const std::string name = listingAttribute(listing);
    return listing != Listing::None && attribute.starts_with(name) &&
           attribute.find_first_not_of("0123456789", name.size()) == std::string_view::npos;
}

std::vector<std::string> readListing(hid_t group, Origin &origin)
{
    std::vector<std::string> parts;
    for (const Listing listing : {Listing::Layers, Listing::Weights}) {
        for (const Attribute &attribute : origin.attributes) {
            if (isPartOf(listing, attribute.name))
                parts.push_back(attribute.name);
        }
        if (!parts.empty()) {
            origin.listing = listing;
            break;
        }
    }
    std::ranges::sort(parts, naturalLess);
    std::vector<std::string> names;
    for (const std::string &part : parts)
        std::ranges::move(readTexts(group, part), std::back_inserter(names));
    return names;
}

std::vector<std::string> listedNames(const Node &group, Listing listing)
{
    std::vector<Listed> entries;
    std::int64_t visited = 0;
    if (listing != Listing::None)
        collect(group, listing, {}, entries, visited);
    restoreFormerOrder(entries);
    std::vector<std::string> names;
    std::ranges::transform(entries, std::back_inserter(names), &Listed::path);
    return names;
}

} // namespace tensorgraft::hdf5
