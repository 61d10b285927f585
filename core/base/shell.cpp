#include "core/base/shell.h"

#include <algorithm>

namespace tensorgraft {
namespace {

bool isPlain(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           std::string_view("_/.,:=@%+-").find(c) != std::string_view::npos;
}

std::string shellWord(const std::string &word)
{
    if (!word.empty() && std::ranges::all_of(word, isPlain))
        return word;
    std::string text = "'";
    for (const char c : word)
        text += c == '\'' ? R"('\'')" : std::string(1, c);
    return text + '\'';
}

} // namespace

std::string shellCommand(const std::vector<std::string> &words)
{
    std::string line;
    for (const std::string &word : words)
        line += (line.empty() ? "" : " ") + shellWord(word);
    return line;
}

} // namespace tensorgraft
