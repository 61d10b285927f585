#include "core/merge/vocabulary.h"

#include "core/base/text.h"
#include "core/io/paths.h"

#include <fmt/core.h>

namespace tensorgraft::merging {
namespace {

/// More are kept in a `let`, so that the rules stay readable.
constexpr std::size_t mostRunsInRule = 4;
constexpr std::string_view runsName = "rows_of_";

std::int64_t rowsOf(const Member &member)
{
    return member.embedding()->tensor->shape()[0];
}

std::shared_ptr<const TokenIds> idsIn(const FolderPtr &folder)
{
    std::optional<TokenIds> ids = config::tokenIdsIn(folder);
    return ids ? std::make_shared<TokenIds>(std::move(*ids)) : nullptr;
}

} // namespace

Vocabulary::Vocabulary(const MergeConfig &config, const Members &members, Recipe &recipe)
    : m_config(config), m_members(members), m_folder(tokenizerFolderOf(members[0]))
{
    const TokenizerSetting setting = config.tokenizer.value_or(TokenizerSetting());
    for (const Member &member : members) {
        const FolderPtr folder = tokenizerFolderOf(member);
        const bool isAsFirst = folder && !m_ids.empty() && haveSameTokenizer(*m_folder, *folder);
        m_ids.push_back(isAsFirst ? m_ids[0] : idsIn(folder));
        if (!member.embedding())
            config.fail(setting.line,
                        member.label + " has no tensor that is named like an embedding of tokens");
        // Only a table of the same size suggests that it was saved without the same tokenizer.
        if (!m_ids.back() && (m_ids.size() == 1 || rowsOf(member) != rowsOf(members[0])))
            config.fail(setting.line, member.label + " has no tokenizer, so its tokens cannot be told");
        m_ids.back() = m_ids.back() ? m_ids.back() : m_ids[0];
    }
    std::shared_ptr<const TokenIds> own = m_ids[0];
    if (!setting.path.empty() && realPathOf(setting.path) != realPathOf(m_folder->path())) {
        m_folder = std::make_shared<Folder>(setting.path);
        own = isFolderAt(setting.path) ? idsIn(m_folder) : nullptr;
        if (!own)
            config.fail(setting.line,
                        fmt::format("the tokenizer is base, union or a folder that has one, and "
                                    "'{}' is none of them",
                                    setting.path));
        replaceTokenizer(members[0], *m_folder, *own, recipe.output);
    }

    m_outputIds = own->ids;
    for (const std::string *token : own->byId())
        m_tokens.push_back(token ? *token : "");
    Value::List added;
    for (std::size_t model = 1; setting.isUnion && model < members.size(); ++model) {
        const TokenIds &theirs = *m_ids[model];
        for (const std::string *token : theirs.byId()) {
            if (token && rowOf(model, *token))
                add(*token, theirs.added.contains(*token) ? theirs.added.at(*token) : Value(), added);
        }
    }
    for (const TokenSetting &token : setting.tokens)
        add(token.token, {}, added);
    if (!added.empty())
        recipe.output.tokens.value = std::move(added);

    // A tokenizer may list more tokens than its model has rows for.
    const auto isWanted = [&](const std::string &token) {
        bool hasRow =
            !setting.path.empty() || std::ranges::count(setting.tokens, token, &TokenSetting::token) > 0;
        for (std::size_t model = 0; model < members.size(); ++model)
            hasRow = hasRow || rowOf(model, token);
        return hasRow;
    };
    while (m_tokens.size() > 1 && !isWanted(m_tokens.back()))
        m_tokens.pop_back();

    for (std::size_t model = 0; model < members.size(); ++model) {
        m_runs.push_back(runsOf(model));
        if (m_runs.back().asList().size() > mostRunsInRule) {
            recipe.lets.push_back({std::string(runsName) + members[model].source.prefix, m_runs.back()});
            m_runs.back() = '<' + recipe.lets.back().name + '>';
        }
    }
}

void Vocabulary::add(const std::string &token, const Value &settings, Value::List &added)
{
    if (!m_outputIds.emplace(token, std::ssize(m_tokens)).second)
        return;
    m_tokens.push_back(token);
    Value::Map entry = {{"content", token}};
    for (const Field &field : settings.isMap() ? settings.asMap() : Value::Map()) {
        if (field.value == Value(true))
            entry.push_back(field);
    }
    added.push_back(entry.size() > 1 ? Value(entry) : Value(token));
}

std::optional<std::int64_t> Vocabulary::rowOf(std::size_t model, const Value &token) const
{
    const auto &ids = m_ids[model]->ids;
    const auto found = token.isText() ? ids.find(token.asText()) : ids.end();
    const std::int64_t row = token.isInteger()    ? token.asInteger()
                             : found == ids.end() ? INT64_MAX
                                                  : found->second;
    return row < rowsOf(m_members[model]) ? std::optional(row) : std::nullopt;
}

Value Vocabulary::runsOf(std::size_t model) const
{
    Value::List runs;
    for (std::size_t start = 0, end = 0; start < m_tokens.size(); start = end) {
        const std::optional<std::int64_t> first = rowOf(model, m_tokens[start]);
        const auto continues = [&] {
            const std::optional<std::int64_t> row = rowOf(model, m_tokens[end]);
            return first ? row == *first + static_cast<std::int64_t>(end - start) : !row;
        };
        while (end < m_tokens.size() && continues())
            ++end;
        runs.emplace_back(Value::List{valueOrNull(first), end - start});
    }
    return runs;
}

std::optional<OpStep> Vocabulary::alignment(const Slice &slice, std::size_t count, std::size_t axis) const
{
    const TokenizerSetting setting = m_config.tokenizer.value_or(TokenizerSetting());
    const std::span sources = std::span(slice.sources).first(count);
    const std::int64_t tokens = std::ssize(m_tokens);
    const std::int64_t size =
        (tokens + setting.padToMultipleOf - 1) / setting.padToMultipleOf * setting.padToMultipleOf;
    Value::List rows;
    bool changes = size != tokens;
    for (const SliceSource &source : sources) {
        rows.push_back(m_runs[source.model]);
        changes = changes ||
                  rows.back() != Value(Value::List{Value(Value::List{0, rowsOf(m_members[source.model])})});
    }
    Value::List choices;
    for (const TokenSetting &token : setting.tokens) {
        Value choice = Value::Map{{"token", m_outputIds.at(token.token)}, {"force", token.isForced}};
        if (token.model) {
            const std::string &label = m_members[*token.model].label;
            const auto source = std::ranges::find(sources, *token.model, &SliceSource::model);
            const std::optional<std::int64_t> row = rowOf(*token.model, token.there);
            if (source == sources.end())
                m_config.fail(token.line,
                              label + " is not among the sources of the first and the last slice");
            if (!row)
                m_config.fail(token.line, fmt::format("{} has no token {}", label, describe(token.there)));
            choice.set("table", source - sources.begin());
            choice.set("row", *row);
        }
        choices.push_back(std::move(choice));
    }
    if (!changes && choices.empty())
        return std::nullopt;
    Value::Map arguments = {{"rows", std::move(rows)}};
    if (slice.hasBase)
        arguments.push_back({"base", true});
    if (!choices.empty())
        arguments.push_back({"choices", std::move(choices)});
    if (size != tokens)
        arguments.push_back({"size", size});
    if (axis != 0)
        arguments.push_back({"dim", axis});
    return OpStep{"align_tokens", std::move(arguments)};
}

bool namesRunsOfRows(std::string_view let)
{
    return let.starts_with(runsName);
}

std::string adviceOnTokenizers(const MergeConfig &config)
{
    return fmt::format("say which tokenizer the output has, as with {}",
                       config.path.empty() ? "--tokenizer union" : "`tokenizer_source: union`");
}

Diagnostics checkTokenizersAgree(const MergeConfig &config, const Members &members)
{
    Diagnostics found;
    const FolderPtr first = tokenizerFolderOf(members[0]);
    std::shared_ptr<const TokenIds> ours;
    for (const Member &member : std::span(members).subspan(1)) {
        const FolderPtr folder = tokenizerFolderOf(member);
        if (!first || !folder || !member.embedding() || haveSameTokenizer(*first, *folder))
            continue;
        std::shared_ptr<const TokenIds> theirs;
        try {
            ours = ours ? ours : idsIn(first);
            theirs = idsIn(folder);
        } catch (const FileError &error) {
            // SentencePiece's own file then says all that can be told.
            if (!haveSameFile(*first, *folder, "tokenizer.model"))
                found.push_back({Diagnostic::Severity::Problem, "config",
                                 fmt::format("the tokenizers of {} and {} differ, and cannot be compared: {}",
                                             members[0].label, member.label, error.what())});
        }
        if (!ours || !theirs)
            continue;
        const std::vector<const std::string *> a = ours->byId();
        const std::vector<const std::string *> b = theirs->byId();
        std::vector<std::string> ordinary;
        std::vector<std::string> renamed;
        for (std::size_t id = 0; id < std::min(a.size(), b.size()); ++id) {
            if (!a[id] || !b[id] || *a[id] == *b[id])
                continue;
            // Tuning often gives a reserved token a name, and its row stays that token's.
            const bool isRenamed = ours->added.contains(*a[id]) && theirs->added.contains(*b[id]) &&
                                   !ours->ids.contains(*b[id]) && !theirs->ids.contains(*a[id]);
            (isRenamed ? renamed : ordinary)
                .push_back(fmt::format("{} is {} and {}", id, describe(*a[id]), describe(*b[id])));
        }
        if (!ordinary.empty() || !renamed.empty())
            found.push_back(
                {ordinary.empty() ? Diagnostic::Severity::Warning : Diagnostic::Severity::Problem, "config",
                 fmt::format("{} and {} give ids to different tokens, whose rows {} merged ({}); {}",
                             members[0].label, member.label, ordinary.empty() ? "are" : "would be",
                             listSome(ordinary.empty() ? renamed : ordinary), adviceOnTokenizers(config))});
    }
    return found;
}

} // namespace tensorgraft::merging
