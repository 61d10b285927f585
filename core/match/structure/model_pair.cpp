#include "core/match/structure/model_pair.h"

#include "core/match/structure/crossed_lists.h"
#include "core/match/structure/reversed_lists.h"

namespace tensorgraft::matching {
namespace {

std::vector<const Meaning *> namesOf(const LayerTree &tree)
{
    std::vector<const Meaning *> names;
    for (const Layer *layer : tree.layers())
        names.push_back(layer->meaning);
    return names;
}

} // namespace

ModelPair::ModelPair(const Rooted &from, const Rooted &to, const std::array<std::vector<Entry>, 2> &entries,
                     const Context &context)
    : source(entries[Source], from.checkpoint()->contents().orderHasMeaning, context),
      target(entries[Target], to.checkpoint()->contents().orderHasMeaning, context),
      lexicon({namesOf(source), namesOf(target)}, context), files{from, to}
{
    std::array lists = {listsOf(source, context), listsOf(target, context)};
    const bool crosses = alignCrossedLists({&source, &target}, lists, context);
    if (crosses)
        lists = {listsOf(source, context), listsOf(target, context)};
    if (alignReversedLists({&source, &target}, lists, context) || crosses) {
        source.countBlocks();
        target.countBlocks();
    }
}

} // namespace tensorgraft::matching
