#include "core/gguf/from_gguf.h"

#include "core/base/text.h"
#include "core/gguf/knowledge.h"

#include <fmt/core.h>

#include <set>

namespace tensorgraft::gguf {
namespace {

std::set<std::int64_t> blocksOf(const Checkpoint &checkpoint)
{
    std::set<std::int64_t> blocks;
    for (const Item &item : checkpoint.items()) {
        const std::vector<std::string> names = splitText(item.key, '.');
        if (const auto number = names.size() > 2 && names[0] == "blk" ? parseInteger(names[1]) : std::nullopt)
            blocks.insert(*number);
    }
    return blocks;
}

/// The stamp is all that a plan changes by itself.
void followStamp(const Metadata &metadata, const Metadata &former, Entries &entries)
{
    constexpr std::string_view prefix = "tensorgraft.";
    for (const auto &entry : former) {
        if (entry.first.starts_with(prefix) && std::ranges::count(metadata, entry) == 0)
            entries.remove(entry.first);
    }
    for (const auto &[name, text] : metadata) {
        if (name.starts_with(prefix) && !entries.find(name))
            entries.setText(name, text);
    }
}

class Follower {
public:
    Follower(FileDraft &draft, const MetadataEdits &edits, Diagnostics &diagnostics)
        : m_draft(draft), m_diagnostics(diagnostics)
    {
        for (const auto &edit : edits)
            m_edited.insert(draft.entryName(edit.first));
    }

    void followBlocks(const std::set<std::int64_t> &before, const std::set<std::int64_t> &after)
    {
        const std::string name = m_draft.entryName("{arch}.block_count");
        if (after == before || m_edited.contains(name) || m_draft.count(name) != std::ssize(before))
            return;
        m_draft.entries.setCount(name, std::ssize(after));
        const std::string architecture = m_draft.entries.text(architectureKey);
        if (after.empty() || *after.rbegin() != std::ssize(after) - 1)
            problem("the blocks are no longer numbered from 0 without a gap");
        else if (!fitsOneOf(known("with_like_blocks"), architecture))
            problem(
                fmt::format("what a block of {} computes may depend on its number or on {}; change the "
                            "layers of the model's folder instead, or set that entry with output.metadata",
                            printable(architecture), name));
    }

    void checkShapes(const Checkpoint &original)
    {
        const std::string prefix = m_draft.entryName("{arch}.");
        const auto statesSizes = [&](const std::string &name) {
            return name.starts_with(prefix) || name == "tokenizer.ggml.tokens";
        };
        if (m_draft.count("{arch}.block_count") == 0 || std::ranges::any_of(m_edited, statesSizes))
            return;
        std::vector<std::string> resized;
        for (const PlannedTensor &planned : m_draft.tensors) {
            const Item *former = original.find(planned.key);
            if (former && former->isTensor() && former->tensor()->shape() != planned.tensor->shape())
                resized.push_back(planned.key);
        }
        if (!resized.empty())
            problem("the metadata still states the former sizes of " + listSome(resized) +
                    "; set the new ones with output.metadata");
    }

private:
    void problem(std::string message)
    {
        m_diagnostics.push_back({Diagnostic::Severity::Problem, "config", std::move(message)});
    }

    FileDraft &m_draft;
    Diagnostics &m_diagnostics;
    std::set<std::string> m_edited;
};

} // namespace

FileDraft draftFromGguf(const Plan &plan, const Checkpoint &output, const Checkpoint &original,
                        const MetadataEdits &edits, Diagnostics &diagnostics)
{
    FileDraft draft{*entriesOf(original), plainTensorsOf(plan, output)};
    // The parts of a split become one file. A lone part, where that is allowed, stays a part.
    if (draft.count("split.tensors.count") == std::ssize(original.items())) {
        for (const char *name : {"split.no", "split.count", "split.tensors.count"})
            draft.entries.remove(name);
    }
    followStamp(plan.output.metadata, original.contents().metadata, draft.entries);
    Follower follower(draft, edits, diagnostics);
    follower.followBlocks(blocksOf(original), blocksOf(output));
    follower.checkShapes(original);
    return draft;
}

} // namespace tensorgraft::gguf
