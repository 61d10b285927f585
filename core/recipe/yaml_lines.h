#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tensorgraft {

/// YAML text as lines, with what indentation alone tells about its blocks.
class YamlLines {
public:
    /// Lines [first, end), from 0.
    struct Span {
        std::size_t first = 0;
        std::size_t end = 0;
    };

    explicit YamlLines(std::string_view text);

    std::string text() const;
    std::string text(Span span) const;
    Span all() const { return {0, m_lines.size()}; }
    std::size_t indentOf(std::size_t line) const;
    /// Without indentation and comment.
    std::string_view codeOf(std::size_t line) const;

    /// The entries of the block map or block list in `span`, without the comments between them.
    std::vector<Span> entriesIn(Span span) const;
    /// `entry`, with the comment lines directly above it.
    Span withComments(Span entry) const;

    void insert(std::size_t line, std::string_view text) { splice({line, line}, YamlLines(text).m_lines); }
    void remove(Span span) { splice(span, {}); }
    /// A comment stays beside its line if that is still there, and otherwise moves above the new text.
    void replace(Span span, std::string_view text);

private:
    void splice(Span span, const std::vector<std::string> &lines);

    std::vector<std::string> m_lines;
};

} // namespace tensorgraft
