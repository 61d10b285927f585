#include "core/plan/scope.h"

#include "core/base/text.h"
#include "core/plan/plan.h"
#include "core/recipe/budget.h"
#include "core/recipe/template.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {
namespace {

SharedValue share(Value value)
{
    return std::make_shared<Value>(std::move(value));
}

/// A tensor, as expressions see it.
Value factsOf(const std::string &key, const Tensor &tensor)
{
    return Value::Map{
        {"key", key}, {"shape", Value::listOf(tensor.shape())}, {"dtype", dtypeName(tensor.dtype())}};
}

const Rooted &requireSource(const RecipeScope &scope)
{
    if (!scope.source())
        throw OriginalNeeded();
    return *scope.source();
}

Value factsIn(const RecipeScope &scope, bool inTarget, const std::string &key)
{
    if (const TensorPtr tensor = (inTarget ? scope.requireTarget() : requireSource(scope)).findTensor(key))
        return factsOf(key, *tensor);
    if (inTarget)
        throw TargetLacksKey(fmt::format("the target has no tensor '{}'", key));
    throw Error(fmt::format("the source has no tensor '{}'", key));
}

} // namespace

RecipeScope::RecipeScope(const Recipe &recipe, const Value::Map &params, const Rooted *source,
                         const Rooted *target, const Value &config, const Context &context, RecipeRun run)
    : m_source(source), m_target(target),
      m_config(std::make_shared<Value>(config.isNull() ? Value::Map() : config)),
      m_context{.stop = context.stop}, m_run(run)
{
    for (const Setting &param : recipe.params)
        m_constants[param.name] = {parseValueTemplate(param.value), true};
    for (const Setting &let : recipe.lets)
        m_constants[let.name] = {parseValueTemplate(let.value)};
    for (const Field &param : params)
        setParam(recipe, param);
    findRuleDependence();

    for (const Setting &choices : recipe.choices) {
        const SharedValue value = valueOf(choices.name, m_constants.at(choices.name), *this);
        if (!value->isNull() && std::ranges::count(choices.value.asList(), *value) == 0) {
            throw RecipeError(recipe.path, choices.line,
                              fmt::format("the param '{}' must be one of {}, not {}", choices.name,
                                          describe(choices.value), describe(*value)));
        }
    }
}

void RecipeScope::setParam(const Recipe &recipe, const Field &param)
{
    const auto declared = std::ranges::find(recipe.params, param.name, &Setting::name);
    if (declared == recipe.params.end()) {
        std::vector<std::string> names;
        names.reserve(recipe.params.size());
        for (const Setting &known : recipe.params)
            names.push_back(known.name);
        throw RecipeError(
            recipe.path, 0,
            fmt::format("there is no param '{}'; {}", param.name,
                        names.empty() ? "it has none" : "its params are " + joinText(names, ", ")));
    }
    // Any text is true in a condition, so a mistyped `false` would do the opposite.
    if (declared->value.isBool() && !param.value.isBool()) {
        throw RecipeError(
            recipe.path, declared->line,
            fmt::format("the param '{}' must be true or false, not {}", param.name, describe(param.value)));
    }
    m_constants[param.name].expression = {.value = param.value};
}

void RecipeScope::findRuleDependence()
{
    const auto dependsOnRule = [this](const std::string &name) {
        return isConstant(name) ? m_constants.at(name).dependsOnRule : name != "config";
    };
    for (bool changed = true; changed;) {
        throwIfStopped();
        changed = false;
        for (auto &[name, constant] : m_constants) {
            if (!constant.dependsOnRule && std::ranges::any_of(namesIn(constant.expression), dependsOnRule))
                changed = constant.dependsOnRule = true;
        }
    }
}

const Rooted &RecipeScope::requireTarget() const
{
    if (!m_target)
        throw Error("it needs a target; give one with --target");
    return *m_target;
}

SharedValue RecipeScope::Answer::get(const std::function<SharedValue()> &find)
{
    if (failure)
        std::rethrow_exception(failure);
    try {
        value = value ? value : find();
    } catch (const Error &) {
        failure = std::current_exception();
        throw;
    }
    return value;
}

SharedValue RecipeScope::valueOf(const std::string &name, const Constant &constant, const Scope &where) const
{
    if (constant.answer.value)
        return constant.answer.value;
    if (constant.evaluating)
        throw Error(fmt::format("'{}' is defined by itself", name));
    constant.evaluating = true;
    SharedValue value;
    try {
        value = constant.dependsOnRule
                    ? refer(constant.expression, where)
                    : constant.answer.get([&] { return refer(constant.expression, *this); });
    } catch (...) {
        constant.evaluating = false;
        throw;
    }
    constant.evaluating = false;
    return value;
}

SharedValue RecipeScope::lookupFrom(const std::string &name, const Scope &where) const
{
    if (name == "config") {
        if (m_config->isText())
            throw Error(m_config->asText());
        return m_config;
    }
    const auto found = m_constants.find(name);
    if (found == m_constants.end())
        throw Error(fmt::format("'{}' has no value here", name));
    SharedValue value = valueOf(name, found->second, where);
    if (found->second.isParam && value->isNull())
        throw Error(fmt::format("the param '{0}' is needed; give it with --set {0}=…", name));
    return value;
}

KeyFinder &RecipeScope::finderFor(const Rooted &side) const
{
    return m_finders.try_emplace(&side, side, m_context).first->second;
}

FileFacts &RecipeScope::factsAbout(bool target) const
{
    if (target)
        return m_targetFacts
                   ? *m_targetFacts
                   : m_targetFacts.emplace(requireTarget(), std::vector<FileFacts::File>(), "target");
    // Not OriginalNeeded, which a condition takes as true until the result is run forward.
    if (!m_source || !m_run.hasFiles)
        throw Error(
            "it depends on the original's values, metadata or order; give the original with --target");
    if (!m_sourceFacts) {
        std::vector<FileFacts::File> files;
        for (std::size_t i = 0; m_run.sources && i < m_run.sources->size(); ++i) {
            const PlanSource &source = (*m_run.sources)[i];
            files.push_back({source.prefix.empty() ? "" : source.prefix + '/', source.checkpoint.get()});
        }
        m_sourceFacts.emplace(*m_source, std::move(files), "source");
    }
    return *m_sourceFacts;
}

Value RecipeScope::askAboutKeys(std::string_view question, bool inTarget, const std::string &pattern) const
{
    FileFacts *ordered = question.ends_with("in_order") ? &factsAbout(inTarget) : nullptr;
    const Rooted &side = inTarget ? requireTarget() : requireSource(*this);
    const Pattern parsed = Pattern::parse(pattern).resolved(*this);
    const bool asksWhether = question.starts_with("has");
    std::vector<std::string_view> keys;
    finderFor(side).visitCandidates(parsed, [&](const Item &item) {
        if (item.isTensor() && parsed.match(side.keyOf(item)))
            keys.push_back(side.keyOf(item));
        return keys.empty() || !asksWhether;
    });
    if (asksWhether)
        return !keys.empty();
    if (question.starts_with("count"))
        return keys.size();
    Budget::spend(std::ssize(keys));
    if (ordered) {
        ordered->requireOrder(keys);
    } else {
        std::ranges::sort(keys, [this](std::string_view a, std::string_view b) {
            throwIfStopped();
            return naturalLess(a, b);
        });
    }
    return Value::listOf(keys);
}

Value RecipeScope::askAboutTensor(std::string_view question, bool inTarget,
                                  const Value::List &arguments) const
{
    const Value facts =
        arguments[0].isMap() ? arguments[0] : factsIn(*this, inTarget, asKeyText(arguments[0]));
    const Value::List &shape = facts.at("shape").asList();
    if (!question.ends_with("shape"))
        return question == "rank" ? Value(shape.size()) : facts.at("dtype");
    return arguments.size() == 2 ? shape[resolveAxis(arguments[1].asInteger(), shape.size())] : Value(shape);
}

SharedValue RecipeScope::call(const std::string &function, const Value::List &arguments) const
{
    if (function == "reversing") {
        requireArgumentCount(function, arguments.size(), 0, 0);
        return share(m_run.isReversal);
    }
    const bool inTarget = function.find("target") != std::string::npos;
    const bool wantsShape = function.ends_with("shape");
    const bool wantsValue = function.ends_with("value");
    const bool wantsMetadata = function.ends_with("metadata");
    requireArgumentCount(function, arguments.size(), 1, wantsShape || wantsValue || wantsMetadata ? 2 : 1);
    const Value &subject = arguments[0];

    if (function == "given") {
        const auto found = m_constants.find(subject.asText());
        if (found == m_constants.end() || !found->second.isParam)
            throw Error(fmt::format("there is no param '{}'", subject.asText()));
        return share(!valueOf(found->first, found->second, *this)->isNull());
    }
    if (wantsShape || function == "rank" || function == "dtype")
        return share(askAboutTensor(function, inTarget, arguments));
    const std::string text = asKeyText(subject);
    if (wantsValue || wantsMetadata) {
        const Value *fallback = arguments.size() == 2 ? &arguments[1] : nullptr;
        return wantsValue ? factsAbout(inTarget).value(text, fallback)
                          : factsAbout(inTarget).metadata(text, fallback);
    }
    if (function == "has_target" && !m_target)
        return share(false);
    return m_answers[{function, text}].get([&] { return share(askAboutKeys(function, inTarget, text)); });
}

SharedValue MatchScope::lookup(const std::string &name) const
{
    if (const std::string *text = findBinding(bindings, name)) {
        const std::optional<std::int64_t> number = (*text)[0] == '-' ? std::nullopt : parseInteger(*text);
        return share(number ? Value(*number) : Value(*text));
    }
    if (name == "part")
        return share(part);
    if (!recipe.source() && (name == "input" || name == "source" || name == "sources"))
        throw OriginalNeeded();
    if (name == "input" && input)
        return share(factsOf({}, *input));
    const bool inTarget = (name == "target" || name == "targets") && targetKeys;
    if (!inTarget && name != "source" && name != "sources")
        return recipe.lookupFrom(name, *this);

    const std::vector<std::string> keys = inTarget ? targetKeys() : sourceKeys;
    if (keys.empty())
        throw Error("this rule has no source");
    if (!name.ends_with('s'))
        return share(factsIn(recipe, inTarget, keys[part < keys.size() ? part : 0]));
    Value::List all;
    for (const std::string &key : keys)
        all.push_back(factsIn(recipe, inTarget, key));
    return share(std::move(all));
}

std::optional<std::string> MatchScope::capturedText(const std::string &name) const
{
    const std::string *text = findBinding(bindings, name);
    return text ? std::optional(*text) : std::nullopt;
}

} // namespace tensorgraft
