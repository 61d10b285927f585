#include "core/model/config/token_ids.h"

#include "core/base/text.h"
#include "core/model/config/tokenizer.h"

#include <fmt/core.h>

namespace tensorgraft::config {

std::vector<const std::string *> TokenIds::byId() const
{
    std::vector<const std::string *> tokens;
    for (const auto &[token, id] : ids) {
        // Ids may have gaps, but not such that they take the memory.
        if (id > 2 * std::ssize(ids) + 65536)
            throw Error(fmt::format("a tokenizer of {} tokens has the id {}", ids.size(), id));
        tokens.resize(std::max<std::size_t>(tokens.size(), id + 1));
        tokens[id] = &token;
    }
    return tokens;
}

std::optional<TokenIds> tokenIdsIn(const FolderPtr &folder)
{
    FileTexts none;
    Diagnostics unused;
    FolderTexts files(folder, "", none, unused);
    if (!Tokenizer::isIn(files, ""))
        return std::nullopt;
    try {
        const Tokenizer tokenizer(files, "");
        return TokenIds{tokenizer.ids(), tokenizer.addedTokens()};
    } catch (const Error &error) {
        throw FileError(folder->path(), error.what());
    }
}

std::optional<std::string> tokenizerText(const Folder &folder, const std::string &name,
                                         std::int64_t mostBytes)
{
    if (!folder.hasFile(name))
        return std::nullopt;
    const FilePtr file = folder.open(name);
    if (file->size() > mostBytes)
        throw FileError(file->stamp().path, "it is over the limit of " + formatBytes(mostBytes));
    return file->readText(0, file->size());
}

std::string contentOf(const Value &token)
{
    const Value &content = token.find("content") ? token.at("content") : token;
    return content.isText() ? content.asText() : "";
}

} // namespace tensorgraft::config
