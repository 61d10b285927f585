#include "core/recipe/edit_recipe.h"

#include "core/base/json.h"
#include "core/recipe/format_recipe.h"
#include "core/recipe/yaml_lines.h"

#include <algorithm>
#include <span>

namespace tensorgraft {
namespace {

using Span = YamlLines::Span;
using FieldPath = std::span<const std::string>;

[[noreturn]] void refuseLayout()
{
    throw Error("this part of the recipe is laid out in a way that cannot be patched; edit its text instead");
}

std::string entryLine(std::size_t indent, const std::string &name, const Value &value)
{
    return std::string(indent, ' ') + formatYaml(name) + ": " + formatYaml(value) + '\n';
}

/// `map` with the field at `path` set, or removed when `value` is null.
Value withField(const Value &map, FieldPath path, const Value *value)
{
    const Value *old = map.find(path.front());
    const Value inner = path.size() > 1 ? withField(old ? *old : Value(), path.subspan(1), value) : Value();
    Value::Map fields = map.isMap() ? map.asMap() : Value::Map();
    if (path.size() > 1 ? inner.asMap().empty() : value == nullptr) {
        std::erase_if(fields, [&](const Field &field) { return field.name == path.front(); });
        return fields;
    }
    Value result = std::move(fields);
    result.set(path.front(), path.size() > 1 ? inner : *value);
    return result;
}

/// A recipe's lines and the data that they should hold, changed in step.
class Patch {
public:
    explicit Patch(const Recipe &recipe)
        : m_path(recipe.path), m_lines(recipe.text), m_data(parseYamlValue(recipe.text))
    {
        const std::vector<Span> entries = m_lines.entriesIn(m_lines.all());
        if (entries.empty() || !m_lines.codeOf(entries.front().first).starts_with('{'))
            return;
        std::string block;
        for (const Field &field : m_data.asMap())
            block += entryLine(0, field.name, field.value);
        m_lines.replace({entries.front().first, entries.back().end}, block);
    }

    void setField(FieldPath path, const Value *value)
    {
        patchMap(m_lines.all(), m_data, path, value);
        m_data = withField(m_data, path, value);
    }

    void insertRules(std::size_t position, const std::vector<Rule> &rules)
    {
        const RuleList list = ruleList();
        std::string text;
        for (const Rule &rule : rules)
            text += formatRule(rule, static_cast<int>(list.indent));
        insertItems(list, position, text, parseYamlValue(text).asList());
    }

    void replaceRule(std::size_t index, Rule rule)
    {
        const RuleList list = ruleList();
        rule.comment.clear();
        const std::string text = formatRule(rule, static_cast<int>(list.indent));
        m_lines.replace(list.items.at(index), text);
        Value::List items = ruleData();
        items[index] = parseYamlValue(text).asList().front();
        m_data.set("rules", std::move(items));
    }

    void removeFromRule(std::size_t index, const std::string &name)
    {
        const RuleList list = ruleList();
        const Span item = list.items.at(index);
        Value::List items = ruleData();
        items[index] = withField(items[index], std::vector{name}, nullptr);
        const std::string margin(list.indent, ' ');
        // With a space for its dash, a rule is a map like any other.
        std::string text = m_lines.text(item);
        text[list.indent] = ' ';
        YamlLines rule(text);
        const std::vector<Span> fields = rule.entriesIn(rule.all());
        const auto field = std::ranges::find_if(
            fields, [&](Span entry) { return rule.codeOf(entry.first).starts_with(name + ':'); });
        if (field == fields.end() || rule.codeOf(fields.front().first).starts_with('{')) {
            m_lines.replace(item, margin + "- " + formatYaml(items[index]) + '\n');
        } else {
            rule.remove(*field);
            const std::size_t first = rule.entriesIn(rule.all()).front().first;
            text = rule.text({first, rule.all().end});
            text[list.indent] = '-';
            text.insert(0, rule.text({0, first}));
            m_lines.remove(item);
            m_lines.insert(item.first, text);
        }
        m_data.set("rules", std::move(items));
    }

    /// `indices` descend.
    void removeRules(const std::vector<std::size_t> &indices)
    {
        const RuleList list = ruleList();
        Value::List items = ruleData();
        for (const std::size_t index : indices) {
            m_lines.remove(m_lines.withComments(list.items.at(index)));
            items.erase(items.begin() + index);
        }
        if (items.empty())
            m_lines.replace({list.header, list.header + 1},
                            entryLine(m_lines.indentOf(list.header), "rules", items));
        m_data.set("rules", std::move(items));
    }

    void moveRule(std::size_t from, std::size_t to)
    {
        const std::string text = m_lines.text(m_lines.withComments(ruleList().items.at(from)));
        const Value item = ruleData()[from];
        removeRules({from});
        insertItems(ruleList(), to, text, {item});
    }

    Recipe finish() const
    {
        Recipe patched = parseRecipe(m_lines.text(), m_path);
        // As text, so that NaN equals itself.
        if (toJson(parseYamlValue(patched.text)) != toJson(m_data))
            refuseLayout();
        return patched;
    }

private:
    struct RuleList {
        std::size_t header = 0;
        std::size_t indent = 0;
        std::vector<Span> items;
    };

    std::vector<Span> entriesOf(Span span, std::size_t expected) const
    {
        std::vector<Span> entries = m_lines.entriesIn(span);
        if (entries.size() != expected)
            refuseLayout();
        return entries;
    }

    static std::size_t positionOf(const Value &map, const std::string &name)
    {
        return std::ranges::find(map.asMap(), name, &Field::name) - map.asMap().begin();
    }

    bool holdsBlock(Span entry) const
    {
        const std::vector<Span> inner = m_lines.entriesIn({entry.first + 1, entry.end});
        return m_lines.codeOf(entry.first).ends_with(':') && !inner.empty() &&
               m_lines.codeOf(inner.front().first).find_first_of("[{") != 0;
    }

    void patchMap(Span span, const Value &map, FieldPath path, const Value *value)
    {
        const std::vector<Span> entries = entriesOf(span, map.asMap().size());
        const std::size_t indent = m_lines.indentOf(entries.front().first);
        const std::size_t position = positionOf(map, path.front());
        if (position == entries.size()) {
            std::string text;
            for (std::size_t depth = 0; value && depth + 1 < path.size(); ++depth)
                text += std::string(indent + 2 * depth, ' ') + formatYaml(path[depth]) + ":\n";
            if (value)
                text += entryLine(indent + 2 * (path.size() - 1), path.back(), *value);
            m_lines.insert(entries.back().end, text);
            return;
        }
        const Span entry = entries[position];
        const Value changed = withField(map, path, value);
        const Value *fresh = changed.find(path.front());
        const Value &old = map.at(path.front());
        if (!fresh)
            m_lines.replace(entry, "");
        else if (path.size() > 1 && old.isMap() && holdsBlock(entry))
            patchMap({entry.first + 1, entry.end}, old, path.subspan(1), value);
        else if (*fresh != old || fresh->isInteger() != old.isInteger())
            m_lines.replace(entry, entryLine(indent, path.front(), *fresh));
    }

    Value::List ruleData() const
    {
        const Value &rules = m_data.at("rules");
        return rules.isNull() ? Value::List() : rules.asList();
    }

    /// First makes `rules` a block list, where it is absent or in brackets.
    RuleList ruleList()
    {
        const Value none = Value::List();
        if (!m_data.find("rules"))
            setField(std::vector<std::string>{"rules"}, &none);
        const auto findEntry = [&] {
            return entriesOf(m_lines.all(), m_data.asMap().size())[positionOf(m_data, "rules")];
        };
        const Value::List rules = ruleData();
        Span entry = findEntry();
        const std::string margin(m_lines.indentOf(entry.first), ' ');
        if (!holdsBlock(entry)) {
            std::string block = margin + "rules:\n";
            for (const Value &rule : rules)
                block += margin + "  - " + formatYaml(rule) + '\n';
            m_lines.replace(entry, block);
            entry = findEntry();
        }
        std::vector<Span> items = entriesOf({entry.first + 1, entry.end}, rules.size());
        const std::size_t indent = items.empty() ? margin.size() + 2 : m_lines.indentOf(items.front().first);
        return {entry.first, indent, std::move(items)};
    }

    void insertItems(const RuleList &list, std::size_t position, const std::string &text,
                     const Value::List &added)
    {
        Value::List items = ruleData();
        m_lines.insert(position == 0 ? list.header + 1 : list.items.at(position - 1).end, text);
        items.insert(items.begin() + position, added.begin(), added.end());
        m_data.set("rules", std::move(items));
    }

    std::string m_path;
    YamlLines m_lines;
    Value m_data;
};

void requireBelow(std::size_t index, std::size_t limit)
{
    if (index >= limit)
        throw Error("the recipe has no rule " + std::to_string(index + 1));
}

} // namespace

Recipe insertRules(const Recipe &recipe, std::size_t position, const std::vector<Rule> &rules)
{
    requireBelow(position, recipe.rules.size() + 1);
    if (rules.empty())
        return recipe;
    Patch patch(recipe);
    patch.insertRules(position, rules);
    return patch.finish();
}

Recipe replaceRule(const Recipe &recipe, std::size_t index, const Rule &rule)
{
    requireBelow(index, recipe.rules.size());
    Patch patch(recipe);
    patch.replaceRule(index, rule);
    return patch.finish();
}

Recipe removeDoubt(const Recipe &recipe, std::size_t index)
{
    requireBelow(index, recipe.rules.size());
    if (recipe.rules[index].doubt.empty())
        return recipe;
    Patch patch(recipe);
    patch.removeFromRule(index, "doubt");
    return patch.finish();
}

Recipe removeRules(const Recipe &recipe, std::vector<std::size_t> indices)
{
    if (indices.empty())
        return recipe;
    std::ranges::sort(indices, std::greater());
    indices.erase(std::unique(indices.begin(), indices.end()), indices.end());
    requireBelow(indices.front(), recipe.rules.size());
    Patch patch(recipe);
    patch.removeRules(indices);
    return patch.finish();
}

Recipe moveRule(const Recipe &recipe, std::size_t from, std::size_t to)
{
    requireBelow(std::max(from, to), recipe.rules.size());
    if (from == to)
        return recipe;
    Patch patch(recipe);
    patch.moveRule(from, to);
    return patch.finish();
}

Recipe setField(const Recipe &recipe, const std::vector<std::string> &path, const Value &value)
{
    Patch patch(recipe);
    patch.setField(path, &value);
    return patch.finish();
}

Recipe removeField(const Recipe &recipe, const std::vector<std::string> &path)
{
    Patch patch(recipe);
    patch.setField(path, nullptr);
    return patch.finish();
}

} // namespace tensorgraft
