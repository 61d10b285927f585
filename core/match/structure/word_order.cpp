#include "core/match/structure/word_order.h"

#include "core/base/text.h"

namespace tensorgraft::matching {
namespace {

using Peers = std::vector<RepeatedLayer *>;

/// With a norm on either side of each sublayer.
constexpr std::size_t sandwichNorms = 4;

/// A norm, and what its name says of its place.
struct Norm {
    RepeatedLayer *repeated = nullptr;
    /// The place of the sublayer that it is named after, or zero.
    int sublayer = 0;
    int shift = 0;
    /// Whether words that we do not know may put it anywhere.
    bool isStrange = false;

    bool isNumbered() const { return repeated->inBlock.of > 1; }
    int place() const { return sublayer + shift; }
};

int placeOf(std::string_view word)
{
    const auto &places = vocabulary().normPlaces;
    const auto found = std::ranges::find(places, word, &std::pair<std::string, int>::first);
    return found == places.end() ? 0 : found->second;
}

/// Whether it is an entry of a list of its own, as `pre_norms.<i>` is, and not a part of a block.
bool isListed(const Layer &layer)
{
    return layer.repeats > 0 && layer.block().size() == layer.numbered.skeleton.size();
}

/// The words that tell it from the other layers of its block.
Words wordsInBlock(const Layer &layer)
{
    if (layer.repeats == 0)
        return layer.meaning->words;
    if (isListed(layer))
        return layer.meaning->own;
    Words words;
    const auto &segments = layer.meaning->bySegment;
    for (std::size_t i = segmentsOf(layer.block()).size(); i < segments.size(); ++i)
        words.insert(words.end(), segments[i].begin(), segments[i].end());
    return words;
}

std::string blockOf(const RepeatedLayer &repeated)
{
    const Layer &layer = repeated.first();
    std::string name(layer.block());
    if (isListed(layer))
        name = std::string(groupOf(layer.block())) + NumberedKey::mark;
    for (std::size_t n = repeated.blanks; n < layer.repeats; ++n)
        name += ',' + std::to_string(layer.numbered.numbers[n]);
    return name;
}

Norm normOf(RepeatedLayer &repeated)
{
    const Layer &layer = repeated.first();
    const Words words = wordsInBlock(layer);
    Norm norm{.repeated = &repeated, .shift = shiftOf(words)};
    for (const auto &[word, place] : vocabulary().normPlaces) {
        if (norm.sublayer == 0 && hasWord(words, word))
            norm.sublayer = place;
    }
    const auto isKnown = [](const std::string &word) { return word == "norm" || shiftOf({word}) != 0; };
    const bool isNested = layer.repeats > 0 && norm.shift == 0 &&
                          parentOf(layer.numbered.skeleton).size() > layer.block().size();
    norm.isStrange = norm.sublayer == 0 && (isNested || !std::ranges::all_of(layer.meaning->own, isKnown));
    return norm;
}

/// Beside norms that are named after sublayers, two numbered ones are those of the attention and the MLP, or
/// those before and after one sublayer. False for a number that says nothing of the kind.
bool placeByNumber(Norm &norm)
{
    const Ordinal &ordinal = norm.repeated->inBlock;
    if (norm.sublayer != 0)
        norm.shift += ordinal.rank;
    else
        norm.sublayer = placeOf(ordinal.rank == 0 ? "attention" : "mlp");
    return ordinal.of == 2;
}

/// Sorts them; false when their names leave the order open.
bool sortByPlace(std::vector<Norm> &norms)
{
    for (Norm &norm : norms) {
        if (norm.isStrange || (norm.isNumbered() && !placeByNumber(norm)))
            return false;
    }
    // `post_norm` may follow any sublayer, and a bare `norm` may be the MLP's.
    const auto isOpen = [&](const Norm &norm) {
        return norm.sublayer == 0 && std::ranges::any_of(norms, [&](const Norm &other) {
                   return other.sublayer != 0 &&
                          (norm.shift > 0 || (norm.shift == 0 && other.place() <= placeOf("attention")));
               });
    };
    std::ranges::sort(norms, {}, &Norm::place);
    return norms.size() > 1 && std::ranges::adjacent_find(norms, {}, &Norm::place) == norms.end() &&
           std::ranges::none_of(norms, isOpen);
}

/// A norm "after the attention" is the MLP's first in most models, and the attention's last in some.
void noteAmbiguity(const std::vector<Norm> &norms)
{
    const auto precedesMlp = [](const Norm &norm) {
        return norm.sublayer == placeOf("mlp") && norm.shift <= 0;
    };
    const auto ambiguous = std::ranges::find(norms, placeOf("postattention"), &Norm::sublayer);
    if (norms.size() < sandwichNorms || ambiguous == norms.end() || std::ranges::any_of(norms, precedesMlp))
        return;
    Words names;
    for (const Norm &norm : norms)
        names.emplace_back(lastSegment(norm.repeated->name));
    std::ranges::sort(names);
    ambiguous->repeated->unplacedAmong = joinText(names, " ");
}

/// `hasOthers` when further peers in the block may be norms by another name.
void rankNorms(const std::vector<Norm> &all, bool hasOthers)
{
    const auto isLikeFirst = [&](const Norm &norm) {
        return norm.repeated->first().numbered.skeleton == all.front().repeated->first().numbered.skeleton;
    };
    if (std::ranges::all_of(all, isLikeFirst))
        return;
    std::vector<Norm> norms = all;
    if (!sortByPlace(norms)) {
        noteAmbiguity(all);
        norms = all;
        hasOthers = true;
        if (std::erase_if(norms, std::mem_fn(&Norm::isNumbered)) == 0 || !sortByPlace(norms))
            return;
    }
    const bool areUnnumbered =
        std::ranges::all_of(norms, [](const Norm &norm) { return norm.repeated->overall.of == 1; });
    for (int rank = 0; rank < std::ssize(norms); ++rank) {
        RepeatedLayer &repeated = *norms[rank].repeated;
        repeated.inBlock = {rank, static_cast<int>(norms.size())};
        repeated.isRankedByWords = true;
        if (areUnnumbered && !hasOthers)
            repeated.overall = repeated.inBlock;
    }
}

/// Such as `proj_in` and `proj_out`, where they are the only peers in their group.
void rankOpposites(Peers pair)
{
    const auto lastWords = [](const RepeatedLayer *repeated) {
        return repeated->first().meaning->bySegment.back();
    };
    const auto shift = [&](const RepeatedLayer *repeated) { return shiftOf(lastWords(repeated)); };
    const auto rest = [&](const RepeatedLayer *repeated) {
        Words words = lastWords(repeated);
        std::erase_if(words, [](const std::string &word) { return shiftOf({word}) != 0; });
        return words;
    };
    const auto isRanked = [](const RepeatedLayer *repeated) { return repeated->inBlock.of > 1; };
    if (pair.size() != 2 || shift(pair[0]) * shift(pair[1]) >= 0 || rest(pair[0]) != rest(pair[1]) ||
        std::ranges::any_of(pair, isRanked))
        return;
    for (RepeatedLayer *repeated : pair)
        repeated->inBlock = {shift(repeated) < 0 ? 0 : 1, 2};
}

} // namespace

int shiftOf(const Words &words)
{
    int total = 0;
    for (const auto &[word, shift] : vocabulary().shifts)
        total += hasWord(words, word) ? shift : 0;
    return total;
}

void rankByWords(const Peers &peers, const Context &context)
{
    struct Block {
        std::vector<Norm> norms;
        bool hasOthers = false;
    };
    std::unordered_map<std::string, Block> blocks;
    std::unordered_map<std::string_view, Peers> groups;
    for (RepeatedLayer *repeated : peers) {
        context.throwIfStopped();
        const Layer &layer = repeated->first();
        groups[parentOf(repeated->name)].push_back(repeated);
        if (layer.says("query") || layer.says("key"))
            continue;
        Block &block = blocks[blockOf(*repeated)];
        if (!layer.says("norm")) {
            block.hasOthers = true;
        } else if (const Norm norm = normOf(*repeated); layer.repeats > 0 || norm.place() != 0) {
            block.norms.push_back(norm);
        }
    }
    for (const auto &[name, block] : blocks) {
        context.throwIfStopped();
        rankNorms(block.norms, block.hasOthers);
    }
    for (const auto &[name, group] : groups)
        rankOpposites(group);
}

} // namespace tensorgraft::matching
