#include "core/recipe/yaml_lines.h"

#include "core/base/text.h"

#include <algorithm>

namespace tensorgraft {
namespace {

/// Where the comment starts, with the spaces before it; the line's length when it has none.
std::size_t commentStart(std::string_view line)
{
    char quote = 0;
    char previous = '[';
    std::size_t codeEnd = 0;
    for (std::size_t i = 0; i < line.size(); ++i) {
        const char c = line[i];
        if (quote != 0) {
            const bool escapes = quote == '"' ? c == '\\' : line.substr(i).starts_with("''");
            i += escapes ? 1 : 0;
            quote = !escapes && c == quote ? '\0' : quote;
        } else if (c == ' ' || c == '\t') {
            continue;
        } else if (c == '#' && (i == 0 || i > codeEnd)) {
            return codeEnd;
        } else if ((c == '"' || c == '\'') && std::string_view("[{,:-").find(previous) != std::string::npos) {
            quote = c;
        }
        previous = c;
        codeEnd = i + 1;
    }
    return line.size();
}

bool isListItem(std::string_view code)
{
    return code == "-" || code.starts_with("- ");
}

} // namespace

YamlLines::YamlLines(std::string_view text) : m_lines(splitText(text, '\n'))
{
    if (!m_lines.empty() && m_lines.back().empty())
        m_lines.pop_back();
}

std::string YamlLines::text() const
{
    return text(all());
}

std::string YamlLines::text(Span span) const
{
    std::string joined;
    for (std::size_t line = span.first; line < span.end; ++line)
        joined += m_lines[line] + '\n';
    return joined;
}

std::size_t YamlLines::indentOf(std::size_t line) const
{
    return std::min(m_lines[line].find_first_not_of(' '), m_lines[line].size());
}

std::string_view YamlLines::codeOf(std::size_t line) const
{
    return trimmed(std::string_view(m_lines[line]).substr(0, commentStart(m_lines[line])));
}

std::vector<YamlLines::Span> YamlLines::entriesIn(Span span) const
{
    std::vector<Span> entries;
    for (std::size_t line = span.first; line < span.end; ++line) {
        const std::string_view code = codeOf(line);
        const bool isMarker =
            indentOf(line) == 0 && (code == "---" || code == "..." || code.starts_with('%'));
        if (code.empty() || isMarker)
            continue;
        // A list may stand at the indentation of its key, and so may the bracket that closes one.
        const bool starts =
            entries.empty() ||
            (indentOf(line) == indentOf(entries.front().first) && !code.starts_with(']') &&
             !code.starts_with('}') && isListItem(code) == isListItem(codeOf(entries.front().first)));
        if (starts)
            entries.push_back({line, line});
        entries.back().end = line + 1;
    }
    // Deeper lines that look like comments belong to the entry: they may be the end of a block of text.
    for (Span &entry : entries) {
        while (entry.end < span.end && indentOf(entry.end) > indentOf(entry.first) + 1 &&
               trimmed(m_lines[entry.end]).starts_with('#'))
            ++entry.end;
    }
    return entries;
}

YamlLines::Span YamlLines::withComments(Span entry) const
{
    const std::size_t indent = indentOf(entry.first);
    while (entry.first > 0 && trimmed(m_lines[entry.first - 1]).starts_with('#') &&
           indentOf(entry.first - 1) <= indent + 1)
        --entry.first;
    return entry;
}

void YamlLines::replace(Span span, std::string_view text)
{
    const YamlLines fresh(text);
    std::vector<std::string> lines = fresh.m_lines;
    std::vector<std::string> above;
    for (std::size_t line = span.first; line < span.end; ++line) {
        const std::string comment = m_lines[line].substr(commentStart(m_lines[line]));
        if (comment.empty())
            continue;
        std::size_t same = 0;
        while (line > span.first && same < lines.size() && fresh.codeOf(same) != codeOf(line))
            ++same;
        if (same < lines.size() && lines[same] == fresh.m_lines[same])
            lines[same] += comment;
        else
            above.push_back(std::string(indentOf(span.first), ' ') + std::string(trimmed(comment)));
    }
    lines.insert(lines.begin(), above.begin(), above.end());
    splice(span, lines);
}

void YamlLines::splice(Span span, const std::vector<std::string> &lines)
{
    const auto at = m_lines.erase(m_lines.begin() + span.first, m_lines.begin() + span.end);
    m_lines.insert(at, lines.begin(), lines.end());
}

} // namespace tensorgraft
