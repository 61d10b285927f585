#include "core/merge/merge_writer.h"

#include "core/merge/merge_recipe.h"

namespace tensorgraft::merging {
namespace {

LayerCounts mainListsOf(const Member &member)
{
    std::map<std::string_view, std::int64_t> counts;
    for (const config::Weight &weight : member.weights) {
        const auto layer = member.layerOf(weight);
        if (!layer || counts.contains(layer->second.start))
            continue;
        if (const config::LayerList &list = member.lists.find(layer->first.start)->second;
            member.isMain(list))
            counts.emplace(layer->second.start, list.count);
    }
    return {counts.begin(), counts.end()};
}

} // namespace

/// Each part rests on those before it.
struct MergeWriter::Memory {
    std::vector<std::string> roots;
    Members members;
    LayerCounts lists;

    std::tuple<std::string, std::string, std::optional<DType>> draftedFor;
    std::optional<MergeDraft> draft;

    std::pair<std::vector<MergeParameter>, std::int64_t> writtenFor;
    std::shared_ptr<const PlainMerge> written;
};

std::shared_ptr<const PlainMerge> MergeWriter::write(const MergeSettings &settings,
                                                     const PlanRequest &request)
{
    const MergeConfig config = configFor(settings, request);
    const std::vector<std::string> roots = wantedRoots(request.sourceRoot, request.recipe.sourceRoots);
    const auto isOf = [](const Member &member, const PlanSource &source) {
        return member.source.checkpoint == source.checkpoint && member.source.prefix == source.prefix;
    };
    const std::scoped_lock lock(m_mutex);
    if (!m_memory || m_memory->roots != roots ||
        !std::ranges::equal(m_memory->members, request.sources, isOf)) {
        std::vector<std::string> labels;
        labels.reserve(request.sources.size());
        for (const PlanSource &source : request.sources)
            labels.push_back(source.checkpoint->path());
        m_memory = std::make_shared<Memory>(roots, membersOf(request.sources, labels, roots));
        m_memory->lists = mainListsOf(m_memory->members[0]);
    }
    Memory &last = *m_memory;
    if (const std::tuple wanted(settings.method, settings.tokenizer, config.outDtype);
        !last.draft || last.draftedFor != wanted) {
        last.written.reset();
        last.draft.emplace(config, last.members);
        last.draftedFor = wanted;
    }
    if (const std::pair wanted(settings.parameters, request.recipe.seed);
        !last.written || last.writtenFor != wanted) {
        const auto merge = std::make_shared<PlainMerge>(PlainMerge{.lists = last.lists});
        merge->recipe = last.draft->recipe(config, request.recipe.seed, merge->found);
        last.written = merge;
        last.writtenFor = wanted;
    }
    return last.written;
}

void MergeWriter::forget()
{
    const std::scoped_lock lock(m_mutex);
    m_memory.reset();
}

} // namespace tensorgraft::merging
