#include "core/gguf/metadata_edits.h"

#include "core/base/json.h"
#include "core/gguf/knowledge.h"

#include <fmt/core.h>

#include <utility>

namespace tensorgraft::gguf {
namespace {

using enum ValueType;

Value parsedOrText(const std::string &text)
{
    try {
        const Value parsed = parseJson(text);
        return parsed.isText() || parsed.isMap() || parsed.isNull() ? text : parsed;
    } catch (const Error &) {
        return text;
    }
}

/// The first that holds them all.
ValueType typeFor(const Value::List &values, ValueType forIntegers)
{
    if (std::ranges::any_of(values, &Value::isList))
        return Array;
    if (values.empty() || values.front().isText())
        return String;
    if (values.front().isBool())
        return Bool;
    if (!std::ranges::all_of(values, &Value::isInteger))
        return F32;
    const auto allFit = [&]<typename Integer>(Integer) {
        return std::ranges::all_of(values,
                                   [](const Value &v) { return std::in_range<Integer>(v.asInteger()); });
    };
    return forIntegers == U32 && allFit(std::uint32_t()) ? U32 : allFit(std::int32_t()) ? I32 : I64;
}

Entry entryFor(const std::string &name, const std::string &text, const Entry *former)
{
    const Value value = parsedOrText(text);
    const ValueType type = former                                   ? former->type
                           : fitsOneOf(known("text_entries"), name) ? String
                           : fitsOneOf(known("real_entries"), name) ? F32
                                                                    : typeFor({value}, U32);
    if (type != Array)
        return Entry::of(name, type == String ? Value(text) : value, type);
    return Entry::of(name, value, Array, former ? former->itemType() : typeFor(value.asList(), I32));
}

} // namespace

MetadataEdits editsOf(const PlanRequest &request, const Plan &plan)
{
    MetadataEdits edits;
    if (request.reverse)
        return edits;
    const std::unordered_map<std::string, std::string> texts(plan.output.metadata.begin(),
                                                             plan.output.metadata.end());
    for (const Setting &setting : request.recipe.output.metadata) {
        const auto text = texts.find(setting.name);
        edits.emplace_back(setting.name, text == texts.end() ? std::nullopt : std::optional(text->second));
    }
    // The names of others may depend on it.
    std::ranges::stable_partition(edits, [](const auto &edit) { return edit.first == architectureKey; });
    return edits;
}

void applyEdits(const MetadataEdits &edits, FileDraft &draft, Diagnostics &diagnostics)
{
    for (const auto &[given, text] : edits) {
        const std::string name = draft.entryName(given);
        try {
            if (text)
                draft.entries.set(entryFor(name, *text, draft.entries.find(name)));
            else
                draft.entries.remove(name);
        } catch (const Error &error) {
            diagnostics.push_back(
                {Diagnostic::Severity::Problem, "output",
                 fmt::format("the metadata {} cannot hold that value in its type: {}", name, error.what())});
        }
    }
}

} // namespace tensorgraft::gguf
