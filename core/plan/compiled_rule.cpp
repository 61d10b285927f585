#include "core/plan/compiled_rule.h"

#include "core/checkpoint/buffers.h"
#include "core/plan/rename_table.h"
#include "core/recipe/format_recipe.h"
#include "core/recipe/template.h"

#include <cmath>

namespace tensorgraft {
namespace {

std::optional<Expression> compileCondition(const std::string &text)
{
    return text.empty() ? std::nullopt : std::optional(parseCondition(text));
}

CompiledStep compileStep(const OpStep &step)
{
    const Op &op = findOp(step.name);
    const Value *over = op.arity == Op::Arity::Each ? nullptr : step.arguments.find("over");
    Expression arguments = parseValueTemplate(step.arguments);
    const bool isConstant = namesIn(arguments).empty() && functionsIn(arguments).empty();
    return {
        &op,       op.arity,  std::move(arguments), compileCondition(step.when), over ? over->asText() : "",
        step.line, isConstant};
}

/// Unlike `==`, it tells 1 from 1.0, and zero from its negative.
bool isIdentical(const Value &a, const Value &b)
{
    const auto isSameField = [](const Field &one, const Field &other) {
        return one.name == other.name && isIdentical(one.value, other.value);
    };
    if (a.isMap() && b.isMap())
        return std::ranges::equal(a.asMap(), b.asMap(), isSameField);
    if (a.isList() && b.isList())
        return std::ranges::equal(a.asList(), b.asList(), isIdentical);
    return a == b && a.isReal() == b.isReal() &&
           (!a.isReal() || std::signbit(a.asNumber()) == std::signbit(b.asNumber()));
}

bool endsIn(const Pattern &pattern, bool (*isName)(std::string_view))
{
    std::vector<std::string> endings = {""};
    for (const Pattern::Part &part : pattern.parts) {
        if (!part.capture) {
            for (std::string &ending : endings)
                ending += part.text;
        } else {
            // A character that no name has stands for whatever an open capture takes.
            endings = part.capture->words.empty() ? std::vector<std::string>{""} : part.capture->words;
            const bool startsSegment = &part == pattern.parts.data() || (&part - 1)->text.ends_with('.') ||
                                       (&part - 1)->text.ends_with('/');
            for (std::string &ending : endings)
                ending.insert(0, startsSegment && !ending.empty() ? "" : "*");
        }
    }
    return std::ranges::all_of(endings, isName);
}

} // namespace

StepArguments::StepArguments(const Op &op, Value evaluated)
    : given(std::move(evaluated)), complete(op.completeArguments(given)),
      text(formatOp({std::string(op.name), given}))
{
}

std::shared_ptr<const StepArguments> CompiledStep::argumentsIn(const Scope &scope) const
{
    if (latest && isConstant)
        return latest;
    // Neighbours mostly get the same values, as the tensors of one layer do.
    if (Value given = evaluate(arguments, scope); !latest || !isIdentical(given, latest->given))
        latest = std::make_shared<StepArguments>(*op, std::move(given));
    return latest;
}

bool CompiledRule::isSwitchedOff(const RecipeScope &scope) const
{
    try {
        return when && !isTrue(evaluate(*when, scope));
    } catch (const Error &) {
        return false;
    }
}

bool CompiledRule::isAboutOptionalTensors() const
{
    const auto isOptional = [](const Pattern &pattern) { return endsIn(pattern, namesOptionalTensor); };
    const bool leavesAlone = rule->kind == Rule::Kind::Drop || rule->kind == Rule::Kind::Keep;
    return isAboutBuffers() || (leavesAlone && std::ranges::all_of(patterns, isOptional));
}

bool CompiledRule::isAboutBuffers() const
{
    const auto endsInDerivedBuffer = [](const Pattern &pattern) {
        return endsIn(pattern, namesDerivedBuffer);
    };
    return std::ranges::all_of(patterns, endsInDerivedBuffer) &&
           std::ranges::all_of(partners, endsInDerivedBuffer);
}

bool CompiledRule::takesTheRest() const
{
    return !when && inputs.size() <= 1 && std::ranges::all_of(patterns, [](const Pattern &pattern) {
        return !pattern.parts.empty() && pattern.parts.back().capture &&
               pattern.parts.back().capture->crossesSegments;
    });
}

std::vector<std::string> CompiledRule::outputKeys(const MatchScope &scope,
                                                  const std::vector<std::string> &inputKeys) const
{
    std::vector<std::string> keys;
    if (outputs.empty()) {
        const bool joins = std::ranges::count(steps, Op::Arity::Join, &CompiledStep::arity) > 0;
        keys = joins ? std::vector{inputKeys.front()} : inputKeys;
    } else {
        // A key cannot depend on the target's tensor, which is found by that key.
        MatchScope plain(scope.recipe, scope.bindings);
        plain.sourceKeys = scope.sourceKeys;
        for (const Expression &output : outputs) {
            keys.push_back(evaluate(output, plain).asText());
            if (keys.back().empty())
                throw Error("'to' gives an empty key");
        }
    }
    for (std::size_t i = 0; renames && i < keys.size(); ++i) {
        keys[i] = renames->apply(std::move(keys[i]));
        if (keys[i].empty())
            throw Error("'rename' gives an empty key");
    }
    return keys;
}

CompiledRule compileRule(const Recipe &recipe, int index, const RecipeScope &scope)
{
    const Rule &rule = recipe.rules[index];
    CompiledRule compiled{.rule = &rule, .index = index, .when = compileCondition(rule.when)};
    for (const std::string &text : rule.from)
        compiled.patterns.push_back(
            Pattern::parse(text, [&](const std::string &name) { return scope.isConstant(name); }));
    if (!rule.rename.empty())
        compiled.renames = std::make_shared<RenameTable>(rule, scope);
    if (compiled.renames && rule.from.empty()) {
        compiled.patterns = {anyKey()};
        compiled.solve = [table = compiled.renames](const Bindings &bindings) {
            return table->apply(bindings[0].second) != bindings[0].second;
        };
    }
    if (rule.kind == Rule::Kind::Move) {
        for (const Pattern &pattern : compiled.patterns)
            compiled.inputs.push_back(pattern.asTemplate());
        const auto lead = std::ranges::max_element(
            compiled.patterns, {}, [](const Pattern &pattern) { return pattern.captureNames().size(); });
        compiled.lead = lead - compiled.patterns.begin();
        const auto computes = [&](const Pattern::Part &part) {
            return part.expression &&
                   std::ranges::any_of(namesIn(*part.expression), [&](const std::string &name) {
                       return lead->findCapture(name) != nullptr;
                   });
        };
        for (const Pattern &pattern : compiled.patterns) {
            if (&pattern != &*lead && std::ranges::none_of(pattern.parts, computes))
                compiled.partners.push_back(pattern.resolved(scope));
        }
        compiled.patterns = {*lead};
    }
    for (Pattern &pattern : compiled.patterns)
        pattern = pattern.resolved(scope);
    for (const std::string &text : rule.to)
        compiled.outputs.push_back(parseKeyTemplate(text));
    for (const OpStep &step : rule.ops)
        compiled.steps.push_back(compileStep(step));
    if (rule.kind == Rule::Kind::Init && rule.ops.empty())
        compiled.steps.push_back(compileStep({.name = "init_by_layer", .line = rule.line}));
    return compiled;
}

} // namespace tensorgraft
