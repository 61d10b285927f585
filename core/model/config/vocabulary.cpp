#include "core/model/config/axis_meanings.h"
#include "core/model/config/known.h"
#include "core/model/config/row_origins.h"
#include "core/model/config/tokenizer.h"
#include "core/ops/merging/merged.h"

#include <fmt/core.h>

namespace tensorgraft::config {
namespace {

bool isTable(const Weight &weight, const char *kind)
{
    return weight.tensor->rank() == 2 && formOf(weight.name).find('#') == std::string::npos &&
           endsWithOneOf(known(kind).asList(), moduleOf(weight.name));
}

/// By former row, where it is now. One that is merely copied elsewhere has not moved.
std::map<std::int64_t, std::int64_t> movesOf(const RowOrigins &origins)
{
    std::map<std::int64_t, std::int64_t> moves;
    for (std::int64_t row = 0; row < std::ssize(origins); ++row) {
        const std::int64_t origin = origins[row];
        if (origin >= 0 && (origin >= std::ssize(origins) || origins[origin] != origin))
            moves.emplace(origin, row);
    }
    return moves;
}

/// The ids that the configs hold go where their rows went.
void followIds(Mending &mending, const Weight &table, const RowOrigins &origins,
               const std::map<std::int64_t, std::int64_t> &moves)
{
    const auto follow = [&](ConfigFile &file, const std::string &section) {
        for (const Field &field : fieldsIn(file, section)) {
            const std::string path = section + field.name;
            if (!matchesOneOf(known("token_ids").asList(), field.name) || file.isPatched(path) ||
                file.after(path) != field.value)
                continue;
            Value::List ids = field.value.isList() ? field.value.asList() : Value::List{field.value};
            for (Value &id : ids) {
                const std::int64_t row = id.isInteger() ? id.asInteger() : -1;
                if (moves.contains(row))
                    id = moves.at(row);
                else if (row >= 0 && row < std::ssize(origins) && origins[row] >= 0 && origins[row] != row)
                    file.problem(fmt::format("{} is {}, whose row of {} is gone; set it with output.config",
                                             path, row, mending.shown(table)));
            }
            file.follow(path, field.value.isList() ? Value(ids) : ids[0]);
        }
    };
    for (const std::string &section : sectionsOf(mending.config.original(), table.key))
        follow(mending.config, section);
    if (ConfigFile *generation = mending.follower("generation_config.json"))
        follow(*generation, "");
}

/// How many ids the tokenizer gives that stays as it is: none when there is no such, and all when it does not
/// tell.
std::int64_t idsOfTokenizer(Mending &mending)
{
    const std::string prefix = Tokenizer::prefixFor(mending.files, mending.component.prefix);
    if (!Tokenizer::isIn(mending.files, prefix))
        return 0;
    try {
        const Tokenizer tokenizer(mending.files, prefix);
        return tokenizer.isFromRecipe() ? 0 : tokenizer.size();
    } catch (const Error &) {
        return INT64_MAX;
    }
}

} // namespace

void followVocabulary(Mending &mending)
{
    std::set<std::int64_t> sizes;
    for (const Weight &weight : mending.before) {
        if (isTable(weight, "embeddings"))
            sizes.insert(weight.tensor->shape()[0]);
    }
    for (const Counterparts &pair : mending.pairs) {
        const Weight &table = *pair.is;
        const Weight *source = mending.sourceOf(table);
        const bool isEmbedding = isTable(table, "embeddings");
        if ((!isEmbedding && !isTable(table, "output_layers")) || pair.was->tensor->rank() != 2 ||
            !sizes.contains(pair.was->tensor->shape()[0]))
            continue;
        const std::int64_t rows = table.tensor->shape()[0];
        // With a field for the size, followSize() does this.
        if (isEmbedding && rows < pair.was->tensor->shape()[0] &&
            fieldsFor(mending.config, sizeEntry("vocabulary"), table.key).empty() &&
            rows < idsOfTokenizer(mending))
            mending.config.problem(fmt::format("{} has {} rows left, but the tokenizer gives higher ids; "
                                               "write a smaller one with output.files",
                                               mending.shown(table), rows));
        // Values cannot tell where a merged row was.
        if (!source || source->tensor == table.uncast || table.isQuantised || merging::isMerged(table.uncast))
            continue;
        const RowOrigins origins = rowOrigins(source->tensor, table.uncast, mending.context);
        const std::map<std::int64_t, std::int64_t> moves = movesOf(origins);
        if (moves.empty())
            continue;
        if (const auto [former, present] = *moves.begin(); former < idsOfTokenizer(mending)) {
            mending.config.problem(
                fmt::format("row {} of {} is now row {}, but the tokenizer still gives the former "
                            "ids; write one with the new ids with output.files",
                            former, mending.shown(table), present));
            return;
        }
        if (isEmbedding)
            followIds(mending, table, origins, moves);
    }
}

} // namespace tensorgraft::config
