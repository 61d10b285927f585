#include "core/base/text.h"
#include "core/ops/op.h"
#include "core/recipe/pattern.h"
#include "core/recipe/recipe_reader.h"
#include "core/recipe/template.h"
#include "core/recipe/vocabulary.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

using Names = RecipeReader::Names;

bool isLiteral(const Value &value)
{
    if (value.isList())
        return std::ranges::all_of(value.asList(), isLiteral);
    return value.isText() ? value.asText().find('<') == std::string::npos : !value.isMap();
}

/// Follows the captures, and the number of tensors held, from a rule's patterns through its ops to its `to`.
class RuleReader {
public:
    RuleReader(const RecipeReader &reader, const YamlNode &node, Names &allCaptures)
        : m_reader(reader), m_node(node), m_allCaptures(allCaptures)
    {
    }

    Rule read()
    {
        m_reader.requireFields(m_node, "a rule",
                               {"from", "to", "rename", "drop", "keep", "init", "ops", "when", "expect",
                                "also", "optional", "shape", "doubt"});
        m_rule.line = m_node.line;
        requireAtMost("ops", maxOpsInRule);
        requireAtMost("from", maxKeysInRule);
        requireAtMost("to", maxKeysInRule);
        requireAtMost("rename", maxRenames);
        readPatterns();
        readRenames();
        m_rule.when = condition(m_node.find("when"));
        m_rule.also = m_reader.flag(m_node.find("also"));
        m_rule.optional = m_reader.flag(m_node.find("optional"));
        m_rule.doubt = m_reader.text(m_node.find("doubt"));
        if (const YamlNode *expect = m_node.find("expect")) {
            m_rule.expect = m_reader.valueTemplate(*expect, {});
            if (isLiteral(m_rule.expect) && !m_rule.expect.isInteger())
                m_reader.fail(expect->line, "'expect' must be a whole number or a placeholder");
        }
        if (const YamlNode *shape = m_node.find("shape"))
            m_rule.shape = m_reader.valueTemplate(*shape, {});
        m_rule.to = m_reader.texts(m_node.find("to"));
        for (const YamlNode &step : m_reader.entries(m_node.find("ops"), YamlNode::Kind::List))
            readStep(step);
        checkDestinations();
        return std::move(m_rule);
    }

private:
    Names localNames() const
    {
        Names names = m_captures;
        names.insert(names.end(), ruleNames.begin(), ruleNames.end());
        return names;
    }

    void requireAtMost(std::string_view field, std::size_t limit) const
    {
        if (const YamlNode *list = m_node.find(field); list && list->children.size() > limit) {
            m_reader.fail(list->nameLine, fmt::format("'{}' has {} entries, and a rule may have at most {}",
                                                      field, list->children.size(), limit));
        }
    }

    void forbid(std::string_view verb, std::initializer_list<std::string_view> fields) const
    {
        for (const std::string_view field : fields) {
            if (const YamlNode *found = m_node.find(field))
                m_reader.fail(found->nameLine, fmt::format("a rule with '{}' cannot have '{}'", verb, field));
        }
    }

    /// The field with the patterns; null for a table of renames that has none.
    const YamlNode *readKind()
    {
        const auto is = [&](Rule::Kind kind, std::string_view verb,
                            std::initializer_list<std::string_view> forbidden) {
            const YamlNode *found = m_node.find(verb);
            if (found) {
                m_rule.kind = kind;
                forbid(verb, forbidden);
            }
            return found;
        };
        for (const YamlNode *found :
             {is(Rule::Kind::Move, "from", {"drop", "keep", "init", "shape"}),
              is(Rule::Kind::Drop, "drop", {"keep", "init", "to", "rename", "ops", "also", "shape"}),
              is(Rule::Kind::Keep, "keep", {"init", "to", "rename", "also", "shape"}),
              is(Rule::Kind::Init, "init", {"to", "rename", "also"})}) {
            if (found)
                return found;
        }
        if (!is(Rule::Kind::Move, "rename", {"shape"}))
            m_reader.fail(m_node.line, "a rule needs one of 'from', 'rename', 'drop', 'keep' and 'init'");
        if (const YamlNode *to = m_node.find("to"))
            m_reader.fail(to->nameLine, "a rule with 'to' needs a 'from'");
        return nullptr;
    }

    void readRenames()
    {
        const YamlNode *table = m_node.find("rename");
        if (table && m_reader.entries(table, YamlNode::Kind::Map).empty())
            m_reader.fail(table->nameLine, "'rename' is empty");
        for (const YamlNode &entry : m_reader.entries(table, YamlNode::Kind::Map)) {
            if (entry.name.empty())
                m_reader.fail(entry.nameLine, "an entry of 'rename' needs a text to look for");
            if (entry.kind == YamlNode::Kind::Null)
                m_reader.fail(entry.nameLine,
                              fmt::format("'{}' has no replacement; to remove it, write \"\"", entry.name));
            m_rule.rename.emplace_back(entry.name, m_reader.text(&entry));
            for (const std::string &text : {entry.name, entry.text})
                m_reader.at(entry.nameLine,
                            [&] { m_reader.checkNames(parseKeyTemplate(text), {}, entry.nameLine); });
        }
    }

    void readPatterns()
    {
        const YamlNode *found = readKind();
        if (!found)
            return;
        const YamlNode &field = *found;
        m_rule.from = m_reader.texts(&field);
        m_held = m_rule.kind == Rule::Kind::Move ? m_rule.from.size() : 1;
        std::vector<Pattern> patterns;
        m_reader.at(field.line, [&] {
            for (const std::string &text : m_rule.from)
                patterns.push_back(
                    Pattern::parse(text, [&](const std::string &name) { return m_reader.isConstant(name); }));
        });
        for (const Pattern &pattern : patterns) {
            for (const std::string &name : pattern.captureNames())
                addCapture(name);
        }
        const auto holdsAll = [&](const Pattern &pattern) {
            return pattern.captureNames().size() == m_captures.size();
        };
        const auto lead = std::ranges::find_if(patterns, holdsAll);
        if (m_rule.kind == Rule::Kind::Move && lead == patterns.end())
            m_reader.fail(field.line,
                          "one pattern of 'from' must hold all the captures: " + joinText(m_captures, ", "));
        if (!m_captures.empty() && m_node.find("shape"))
            m_reader.fail(field.line, "with 'shape', 'init' names new keys and cannot have captures");
        for (auto pattern = patterns.begin(); pattern != patterns.end(); ++pattern) {
            const bool isPartner = m_rule.kind == Rule::Kind::Move && pattern != lead;
            for (const Pattern::Part &part : pattern->parts) {
                if (part.expression)
                    m_reader.checkNames(*part.expression, isPartner ? m_captures : Names(), field.line);
            }
        }
    }

    void addCapture(const std::string &name)
    {
        for (Names *names : {&m_captures, &m_allCaptures}) {
            if (std::ranges::count(*names, name) == 0)
                names->push_back(name);
        }
        if (m_allCaptures.size() > maxNames)
            m_reader.fail(m_node.line,
                          fmt::format("a recipe may have at most {} names of captures", maxNames));
    }

    std::string condition(const YamlNode *node) const
    {
        if (node)
            m_reader.at(node->line, [&] {
                m_reader.checkNames(parseCondition(m_reader.text(node)), localNames(), node->line);
            });
        return m_reader.text(node);
    }

    /// `- negate`, `- scale: 2` or `- split: {dim: 0}`, perhaps with a `when` beside it.
    void readStep(const YamlNode &node)
    {
        OpStep step{.name = node.text, .when = condition(node.find("when")), .line = node.line};
        const YamlNode *arguments = nullptr;
        for (const YamlNode &field : node.children) {
            if (field.name == "when")
                continue;
            if (arguments || node.kind != YamlNode::Kind::Map) {
                m_reader.fail(field.line,
                              "each entry of 'ops' is one op: give the next its own dash, and indent an "
                              "op's arguments further than its name");
            }
            arguments = &field;
            step.name = field.name;
        }
        m_reader.at(node.line, [&] {
            const Op &op = findOp(step.name);
            step.arguments = readArguments(op, arguments);
            follow(op, step);
        });
        m_rule.ops.push_back(std::move(step));
    }

    Value readArguments(const Op &op, const YamlNode *node) const
    {
        Value arguments = node ? m_reader.valueTemplate(*node, localNames()) : Value();
        if (!arguments.isNull() && !arguments.isMap())
            arguments =
                Value::Map{{op.arguments.empty() ? "" : std::string(op.arguments[0].name), arguments}};
        for (const Field &field : arguments.isMap() ? arguments.asMap() : Value::Map()) {
            const YamlNode *written = node->find(field.name);
            m_reader.at(written ? written->nameLine : node->line, [&] {
                op.checkArgument(field.name, isLiteral(field.value) ? field.value : Value());
                if (field.value.isNull())
                    throw Error(fmt::format("'{}' of {} has no value; is a space or a colon missing?",
                                            field.name, op.name));
                if (field.name == "dtype" && field.value.isText() && isLiteral(field.value))
                    parseDType(field.value.asText());
            });
        }
        for (const OpArgument &argument : op.arguments) {
            if (argument.required && !arguments.find(argument.name))
                throw Error(fmt::format("{} needs the argument '{}'", op.name, argument.name));
        }
        return arguments;
    }

    void follow(const Op &op, const OpStep &step)
    {
        if (op.arity == Op::Arity::Each)
            return;
        if (m_rule.kind != Rule::Kind::Move)
            throw Error(
                fmt::format("{} changes the number of tensors, so it needs a rule with 'from'", op.name));
        const Value *over = step.arguments.find("over");
        if (!step.when.empty() && (over || m_held == 1u))
            throw Error(fmt::format("{} changes the number of tensors, so its own 'when' can only pick among "
                                    "several that the rule holds",
                                    op.name));
        if ((over || op.arity == Op::Arity::Split || !step.when.empty()) && m_rule.to.empty())
            throw Error(fmt::format("a rule with {} needs a 'to'", op.name));
        if (over) {
            followCapture(op, over->asText());
        } else if (!step.when.empty()) {
            m_held.reset();
        } else if (op.arity == Op::Arity::Join) {
            if (m_held == 1u)
                throw Error(fmt::format("{} needs several tensors: list them in 'from'{}", op.name,
                                        op.findArgument("over") ? ", or name a capture with 'over'" : ""));
            m_held = 1;
        } else if (op.example.inputs.size() == 1) {
            // Any other split gives a tensor for each that it takes.
            if (m_held != 1u)
                throw Error(fmt::format("{} takes one tensor, and the rule holds several here", op.name));
            m_held.reset();
        }
    }

    void followCapture(const Op &op, const std::string &name)
    {
        if (op.arity == Op::Arity::Join) {
            if (std::erase(m_captures, name) == 0)
                throw Error(fmt::format("'over' must name a capture of 'from', and '{}' is none", name));
            return;
        }
        if (!isIdentifier(name) || m_reader.isConstant(name) || std::ranges::count(m_captures, name) > 0)
            throw Error(fmt::format("'over' of {} must be a new name, and '{}' is not", op.name, name));
        addCapture(name);
    }

    void checkDestinations() const
    {
        const YamlNode *field = m_node.find("to");
        for (const std::string &text : m_rule.to)
            m_reader.at(field->line,
                        [&] { m_reader.checkNames(parseKeyTemplate(text), localNames(), field->line); });
        if (field && m_held > 1u && m_held != m_rule.to.size()) {
            m_reader.fail(field->line,
                          fmt::format("the rule has {} tensors for {}; an op such as concat must join them",
                                      *m_held, counted(std::ssize(m_rule.to), "key")));
        }
    }

    const RecipeReader &m_reader;
    const YamlNode &m_node;
    Names &m_allCaptures;
    Rule m_rule;
    Names m_captures;
    /// Empty after a split, whose count only the shapes may tell.
    std::optional<std::size_t> m_held = 1;
};

} // namespace

Rule readRule(const RecipeReader &reader, const YamlNode &node, Names &allCaptures)
{
    return RuleReader(reader, node, allCaptures).read();
}

} // namespace tensorgraft
