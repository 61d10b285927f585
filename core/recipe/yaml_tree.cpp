#include "core/recipe/yaml_tree.h"

#include "core/base/text.h"

#include <fmt/core.h>
#include <utf8cpp/utf8.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <map>
#include <sstream>
#include <unistd.h>
#include <unordered_set>

namespace tensorgraft {
namespace {

using Kind = YamlNode::Kind;

constexpr std::size_t maxDepth = 40;
/// In characters, each node counting as a few; aliases count as copies.
constexpr std::int64_t maxAliasExpansion = 10'000'000;

class TreeBuilder final : public YAML::EventHandler {
public:
    explicit TreeBuilder(const std::string &path) : m_path(path) {}

    YamlNode takeDocument() { return std::move(m_document); }

    void OnDocumentStart(const YAML::Mark &mark) override
    {
        if (m_documents++ > 0)
            fail(mark.line + 1,
                 "more follows the end of the recipe; check the indentation, brackets and `---` lines");
    }
    void OnDocumentEnd() override {}
    void OnNull(const YAML::Mark &mark, YAML::anchor_t anchor) override
    {
        add({.line = mark.line + 1}, anchor);
    }
    void OnAlias(const YAML::Mark &mark, YAML::anchor_t anchor) override
    {
        if (!m_anchors.contains(anchor))
            fail(mark.line + 1, "an alias is used inside what it names");
        add(copyOf(m_anchors[anchor]), 0);
    }
    void OnScalar(const YAML::Mark &mark, const std::string &tag, YAML::anchor_t anchor,
                  const std::string &text) override
    {
        requireNoTag(mark, tag);
        add({Kind::Scalar, mark.line + 1, text, tag != "?"}, anchor);
    }
    void OnSequenceStart(const YAML::Mark &mark, const std::string &tag, YAML::anchor_t anchor,
                         YAML::EmitterStyle::value /*style*/) override
    {
        open(Kind::List, mark, tag, anchor);
    }
    void OnMapStart(const YAML::Mark &mark, const std::string &tag, YAML::anchor_t anchor,
                    YAML::EmitterStyle::value /*style*/) override
    {
        open(Kind::Map, mark, tag, anchor);
    }
    void OnSequenceEnd() override { close(); }
    void OnMapEnd() override { close(); }

private:
    struct Open {
        YamlNode node;
        YAML::anchor_t anchor;
        std::optional<YamlNode> key;
        std::unordered_set<std::string> keys;
    };

    [[noreturn]] void fail(int line, const std::string &cause) const
    {
        throw RecipeError(m_path, line, cause);
    }

    void requireNoTag(const YAML::Mark &mark, const std::string &tag) const
    {
        if (tag != "?" && tag != "!" && tag != "tag:yaml.org,2002:str")
            fail(mark.line + 1, fmt::format("recipes have no YAML tags such as '{}'", tag));
    }

    void charge(const YamlNode &node, std::size_t depth)
    {
        m_expansion += 50 + std::ssize(node.text) + std::ssize(node.name);
        if (m_expansion > maxAliasExpansion || depth > maxDepth)
            fail(node.line, "the YAML aliases expand too far");
        for (const YamlNode &child : node.children)
            charge(child, depth + 1);
    }

    YamlNode copyOf(const YamlNode &node)
    {
        charge(node, m_open.size());
        return node;
    }

    void open(Kind kind, const YAML::Mark &mark, const std::string &tag, YAML::anchor_t anchor)
    {
        requireNoTag(mark, tag);
        if (m_open.size() == maxDepth)
            fail(mark.line + 1, "the YAML nests too deeply");
        m_open.push_back({{kind, mark.line + 1}, anchor});
    }

    void close()
    {
        Open done = std::move(m_open.back());
        m_open.pop_back();
        add(std::move(done.node), done.anchor);
    }

    void add(YamlNode node, YAML::anchor_t anchor)
    {
        if (anchor != 0)
            m_anchors[anchor] = copyOf(node);
        if (m_open.empty()) {
            m_document = std::move(node);
            return;
        }
        Open &parent = m_open.back();
        if (parent.node.kind == Kind::Map && !parent.key) {
            if (node.kind != Kind::Scalar)
                fail(node.line, "expected the name of a field; check the commas, colons and brackets");
            if (!parent.keys.insert(node.text).second)
                fail(node.line,
                     fmt::format("'{}' is given twice; is the dash of a new entry missing?", node.text));
            parent.key = std::move(node);
            return;
        }
        if (parent.key) {
            node.name = std::move(parent.key->text);
            node.nameLine = parent.key->line;
            // An empty value is marked where the next thing starts.
            node.line = node.kind == Kind::Null ? node.nameLine : node.line;
            parent.key.reset();
        }
        parent.node.children.push_back(std::move(node));
    }

    const std::string &m_path;
    YamlNode m_document;
    int m_documents = 0;
    std::vector<Open> m_open;
    std::map<YAML::anchor_t, YamlNode> m_anchors;
    std::int64_t m_expansion = 0;
};

/// `bytes` start with their byte-order mark.
std::string fromUtf16(std::string_view bytes, const std::string &path)
{
    std::u16string units(bytes.size() / 2, u'\0');
    std::memcpy(units.data(), bytes.data(), 2 * units.size());
    if (units[0] != u'\ufeff')
        ::swab(bytes.data(), units.data(), 2 * std::ssize(units));
    try {
        if (bytes.size() % 2 != 0)
            throw utf8::not_enough_room();
        return utf8::utf16to8(units);
    } catch (const utf8::exception &) {
        throw RecipeError(path, 0, "it starts as UTF-16 text but cannot be read as such; save it as UTF-8");
    }
}

/// What word processors and web pages slip in, and YAML would take as part of a name without a word.
void requirePlainLine(std::string_view line, int number, const std::string &path)
{
    const auto fail = [&](const std::string &cause) { throw RecipeError(path, number, cause); };
    if (!isUtf8(line) || line.find('\0') != std::string_view::npos)
        fail("this is not UTF-8 text; save the recipe as UTF-8");
    if (trimmed(line).starts_with('#'))
        return;
    if (line.starts_with("```"))
        fail("this is a Markdown fence; remove it, and keep what is inside");
    const std::string_view code = line.substr(0, line.find(" #"));
    if (!trimmed(code).empty() && code.find('\t') < code.find_first_not_of(" \t"))
        fail("the line is indented with a tab; YAML needs spaces");
    if (trimmed(code).starts_with("description:") || trimmed(code).starts_with("message:"))
        return;
    for (const std::string_view invisible : {"\u00a0", "\u200b", "\u202f", "\ufeff"}) {
        if (code.find(invisible) != std::string_view::npos)
            fail("the line holds a no-break or zero-width space; type a plain space, or an escape such as "
                 "\"\\u00a0\"");
    }
    for (const std::string_view before : {": ", "- ", ", ", "[", "("}) {
        for (const std::string_view quote : {"\u2018", "\u201c", "\u201e"}) {
            if (code.find(std::string(before).append(quote)) != std::string_view::npos)
                fail(fmt::format("the line has the typographic quote {}; type ' or \"", quote));
        }
    }
}

} // namespace

const YamlNode *YamlNode::find(std::string_view key) const
{
    const auto found = std::ranges::find(children, key, &YamlNode::name);
    return kind != Kind::Map || found == children.end() ? nullptr : &*found;
}

Value YamlNode::toValue() const
{
    if (kind == Kind::Map) {
        Value::Map fields;
        for (const YamlNode &child : children)
            fields.push_back({child.name, child.toValue()});
        return fields;
    }
    if (kind == Kind::List) {
        Value::List items;
        for (const YamlNode &child : children)
            items.push_back(child.toValue());
        return items;
    }
    return kind == Kind::Null ? Value() : quoted ? Value(text) : plainScalarValue(text);
}

Value plainScalarValue(const std::string &text)
{
    const std::string lower = lowerCase(text);
    if (lower.empty() || lower == "null" || lower == "~")
        return {};
    if (lower == "true" || lower == "false")
        return lower == "true";
    const std::string_view number = std::string_view(lower).substr(lower[0] == '+' ? 1 : 0);
    if (number == ".inf" || number == "-.inf" || number == ".nan")
        return number == ".nan" ? std::nan("") : number[0] == '-' ? -HUGE_VAL : HUGE_VAL;
    if (const std::optional<std::int64_t> integer = parseInteger(number))
        return *integer;
    double real = 0;
    const auto [end, error] = std::from_chars(number.data(), number.data() + number.size(), real);
    return error == std::errc() && end == number.data() + number.size() && std::isfinite(real) ? Value(real)
                                                                                               : Value(text);
}

std::string normaliseText(std::string_view bytes, const std::string &path)
{
    const bool isUtf16 = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
    const std::string utf8 = isUtf16 ? fromUtf16(bytes, path) : std::string(bytes);
    std::string_view rest = utf8;
    while (rest.starts_with("\ufeff"))
        rest.remove_prefix(3);
    // DOS ended text files with Ctrl-Z.
    rest.remove_suffix(rest.ends_with('\x1a') ? 1 : 0);

    std::string text;
    for (int number = 1; !rest.empty(); ++number) {
        const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
        requirePlainLine(line, number, path);
        rest.remove_prefix(line.size());
        text.append(line).append(rest.empty() ? "" : "\n");
        rest.remove_prefix(rest.starts_with("\r\n") ? 2 : rest.empty() ? 0 : 1);
    }
    return text;
}

YamlNode parseYaml(const std::string &text, const std::string &path)
{
    // With a last newline, yaml-cpp 0.7 accepts a quote that is never closed.
    std::istringstream stream(text.substr(0, text.find_last_not_of(" \t\n") + 1));
    TreeBuilder builder(path);
    try {
        YAML::Parser parser(stream);
        while (parser.HandleNextDocument(builder)) {
        }
    } catch (const YAML::Exception &error) {
        const std::vector<std::string> lines = splitText(text, '\n');
        const int line = std::clamp(error.mark.line + 1, 1, static_cast<int>(lines.size()));
        const bool hasPlaceholder = lines[line - 1].find('<') != std::string::npos;
        throw RecipeError(
            path, line,
            fmt::format("invalid YAML ({}); {}", error.msg,
                        hasPlaceholder
                            ? "a placeholder that holds a comma, a square bracket or ': ' may need quotes"
                            : "check the indentation, colons, quotes and brackets up to here"));
    }
    return builder.takeDocument();
}

Value parseYamlValue(std::string_view text)
{
    try {
        return parseYaml(std::string(text), {}).toValue();
    } catch (const RecipeError &error) {
        throw Error(error.cause());
    }
}

} // namespace tensorgraft
