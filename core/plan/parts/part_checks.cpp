#include "core/plan/parts/part_checks.h"

#include "core/base/text.h"
#include "core/model/adapters/adapter_configs.h"
#include "core/plan/parts/own_parts.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace tensorgraft {
namespace {

using Kind = Composite::Kind;
using Outputs = std::vector<const PlannedTensor *>;

class PartChecker {
public:
    PartChecker(const PlainView &source, const PartHandling &handling, std::optional<DType> dtype, Plan &plan)
        : m_source(source), m_handling(handling), m_dtype(dtype), m_plan(plan)
    {
        for (const PlannedTensor &planned : plan.tensors) {
            for (const std::string &key : planned.sources) {
                if (source.index().holderOf(source.stored().find(key)))
                    m_readers[key].push_back(&planned);
            }
        }
    }

    void check(const PartedWeight &weight)
    {
        // An inner weight is judged by itself, and counts here as its first part.
        std::vector<std::string> parts;
        for (std::size_t i = 0; i < weight.partKeys.size(); ++i) {
            const PartedWeight *inner = weight.inner[i];
            if (inner ? !inner->storedKeys.empty()
                      : m_source.stored().findTensor(weight.partKeys[i]) != nullptr)
                parts.push_back(inner ? inner->storedKeys[0] : weight.partKeys[i]);
        }
        if (std::ranges::none_of(parts, [&](const std::string &part) { return m_readers.contains(part); })) {
            checkUnread(weight, parts);
            return;
        }
        const auto joins = [&](const PlannedTensor *planned) {
            return std::ranges::count_if(parts, [&](const std::string &part) {
                       return std::ranges::count(planned->sources, part) > 0;
                   }) > 1;
        };
        const bool isJoined = std::ranges::any_of(readersOf(parts[0]), joins);
        if (weight.is(Kind::Quantised) && !checkCasts(weight, parts[0], joins))
            return;
        if (isJoined)
            checkLeftOvers(weight, parts, joins);
        else
            checkSeparate(weight, parts, joins);
    }

    void report()
    {
        for (auto &[kindAndCause, found] : m_found) {
            auto &[problem, count] = found;
            problem.message += count > 1 ? fmt::format(", and likewise {} more", count - 1) : "";
            problem.message += "; " + kindAndCause.second;
            m_plan.diagnostics.push_back(std::move(problem));
        }
    }

private:
    using Test = std::function<bool(const PlannedTensor *)>;

    const Outputs &readersOf(const std::string &key) const
    {
        static const Outputs none;
        const auto found = m_readers.find(key);
        return found == m_readers.end() ? none : found->second;
    }

    void tell(std::string kind, const PartedWeight &weight, const std::string &part, const std::string &what,
              std::string mend)
    {
        if (!weight.composite->obstacle.empty())
            mend = "it cannot be made plain: " + weight.composite->obstacle;
        Diagnostic problem{.kind = kind,
                           .message = fmt::format("{}, a part of {}, {}", part, weight.description(), what),
                           .sourceKey = part};
        ++m_found.try_emplace({std::move(kind), std::move(mend)}, std::move(problem), 0).first->second.second;
    }

    bool checkCasts(const PartedWeight &weight, const std::string &bulk, const Test &joins)
    {
        const DType stored = m_source.stored().findTensor(bulk)->dtype();
        const bool isCast = std::ranges::any_of(readersOf(bulk), [&](const PlannedTensor *planned) {
            const bool isAskedFor = m_dtype && m_dtype != stored && !m_plan.target;
            return planned->tensor && !joins(planned) && (planned->tensor->dtype() != stored || isAskedFor);
        });
        if (isCast) {
            tell(isFloat8(stored) ? "scaled_float8" : "encoding", weight, bulk,
                 "would be cast without being decoded",
                 "let rules name the weight, and none of its other parts");
        }
        return !isCast;
    }

    /// A rule makes something of several parts. It may well drop the others, but not forget them.
    void checkLeftOvers(const PartedWeight &weight, const std::vector<std::string> &parts, const Test &joins)
    {
        for (const std::string &part : parts) {
            const Outputs &readers = readersOf(part);
            if (!m_plan.target && !readers.empty() && std::ranges::none_of(readers, joins) &&
                readers[0]->origin == PlannedTensor::Origin::Copied) {
                tell("part", weight, part, "would be left as a stray key by the rule that joins the others",
                     "give it to that rule, or remove the rule, since Tensorgraft knows the weight");
            }
        }
    }

    /// The target has it plain, and would go without it.
    void checkUnread(const PartedWeight &weight, const std::vector<std::string> &parts)
    {
        const PlannedTensor *planned = m_plan.find(weight.key);
        if (weight.composite->value || parts.empty() || weight.is(Kind::Merged) || !m_plan.target ||
            !m_plan.target->findTensor(weight.key) || (planned && !planned->sources.empty()))
            return;
        if (!planned || m_handling.isSwept(parts[0]))
            tell("part", weight, parts[0], "cannot fill the target's plain weight", "");
    }

    bool changesValues(int rule) const
    {
        return rule >= 0 && std::ranges::any_of(m_handling.recipe.rules[rule].ops,
                                                [](const OpStep &step) { return step.name != "cast"; });
    }

    bool isChanged(const std::string &part) const
    {
        return std::ranges::any_of(readersOf(part), [&](const PlannedTensor *planned) {
            return changesValues(planned->rule) &&
                   planned->beforeFinalCast != m_source.stored().findTensor(part);
        });
    }

    bool isNamed(const PartedWeight &weight) const
    {
        return m_handling.named.contains(&weight) ||
               std::ranges::any_of(weight.inner,
                                   [&](const PartedWeight *inner) { return inner && isNamed(*inner); });
    }

    /// A rule for the whole weight has not been shown it. Returns whether all parts fare as it means them to.
    bool checkClaim(const PartedWeight &weight, const std::vector<std::string> &parts)
    {
        const auto found = m_handling.claims.find(&weight);
        if (found == m_handling.claims.end() || weight.is(Kind::Merged) || weight.is(Kind::Update))
            return true;
        const Claim &claim = found->second;
        const std::string_view layer(weight.key.data(), weight.key.find_last_of("./") + 1);
        const bool isByHand = isNamed(weight);
        const bool isBulkChangedAlone =
            parts[0] == weight.key && isChanged(parts[0]) &&
            std::none_of(parts.begin() + 1, parts.end(),
                         [&](const std::string &part) { return isChanged(part); });
        const auto isMissed = [&](const std::string &part) {
            const Outputs &readers = readersOf(part);
            if (isByHand) {
                const TensorPtr tensor = m_source.stored().findTensor(part);
                return isBulkChangedAlone && part != parts[0] && tensor->count() > 1;
            }
            if (claim.newKey.empty())
                return part.starts_with(layer);
            if (changesValues(claim.rule))
                return part.starts_with(layer) &&
                       std::ranges::count(readers, claim.rule, &PlannedTensor::rule) == 0;
            // A target shows by itself whether a name is right.
            const std::optional<std::string> moved = movedAlong(part, weight.key, claim.newKey);
            return !m_plan.target && part.starts_with(layer) &&
                   (!moved || std::ranges::count(readers, *moved, &PlannedTensor::key) == 0);
        };
        const auto missed = std::ranges::find_if(parts, isMissed);
        if (missed != parts.end()) {
            tell("part", weight, *missed,
                 fmt::format("would not follow what the rule on line {} does to that weight",
                             m_handling.recipe.rules[claim.rule].line),
                 "let rules name the weight, and none of its other parts");
        }
        return missed == parts.end();
    }

    /// An adapter's alpha may be dropped by name where the recipe writes a config in its place.
    bool isRestatedAlpha(const PartedWeight &weight, const std::string &part) const
    {
        const Recipe::Output &output = m_handling.recipe.output;
        const auto isConfig = [](const Setting &setting) {
            return (setting.name == "adapter_config.json" || setting.name == configMetadataName) &&
                   !setting.value.isNull();
        };
        return weight.is(Kind::Update) && part.ends_with(".alpha") && !m_readers.contains(part) &&
               !m_handling.isSwept(part) &&
               (std::ranges::any_of(output.files, isConfig) ||
                std::ranges::any_of(output.metadata, isConfig));
    }

    void checkSeparate(const PartedWeight &weight, const std::vector<std::string> &parts, const Test &joins)
    {
        const auto isLost = [&](const std::string &part) {
            return !m_readers.contains(part) && !isRestatedAlpha(weight, part);
        };
        const std::span others = std::span(parts).subspan(1);
        const bool hasBase = weight.is(Kind::Adapted) || weight.is(Kind::Merged);
        // A base without its adapter is a model, and so is the adapter by itself.
        if (weight.is(Kind::Adapted) && std::ranges::all_of(others, isLost)) {
            if (const auto swept = std::ranges::find_if(others, m_handling.isSwept); swept != others.end())
                tell("part", weight, *swept, "would be dropped with the rest, though no rule names it",
                     "`drop` it by its name");
            return;
        }
        if (hasBase && (std::ranges::all_of(others, isLost) ||
                        (isLost(parts[0]) && std::ranges::none_of(others, isLost))))
            return;
        if (const auto lost = std::ranges::find_if(parts, isLost); lost != parts.end()) {
            tell("part", weight, *lost, "would be lost while the others are written",
                 "move or drop the whole weight by its key");
            return;
        }
        if (m_plan.target) {
            checkClaim(weight, parts);
            return;
        }
        const PlannedTensor &bulk = *readersOf(parts[0]).front();
        const auto parentOf = [](const std::string &key) {
            return key.substr(0, key.find_last_of("./") + 1);
        };
        const bool hasLeft =
            !bulk.key.starts_with(parentOf(weight.key)) ||
            (weight.is(Kind::Reparametrised) && bulk.key == weight.key && parts[0] != bulk.key);
        for (const std::string &part : others) {
            if (isRestatedAlpha(weight, part))
                continue;
            const PlannedTensor *output = readersOf(part).front();
            if (hasLeft && output->origin == PlannedTensor::Origin::Copied && !joins(output) &&
                part.starts_with(parentOf(weight.key)) && parts[0].starts_with(parentOf(weight.key))) {
                tell("part", weight, part,
                     fmt::format("would stay behind when {} becomes {}", parts[0], bulk.key),
                     "move the whole weight by its key");
                return;
            }
        }
        if (!checkClaim(weight, parts))
            return;
        std::vector<std::string> keys;
        keys.reserve(weight.partKeys.size());
        for (const std::string &part : weight.partKeys)
            keys.push_back(m_readers.contains(part) ? readersOf(part).front()->key : part);
        addComposite(m_plan, weight, movedAlong(weight.key, parts[0], bulk.key).value_or(weight.key), keys);
    }

    const PlainView &m_source;
    const PartHandling &m_handling;
    std::optional<DType> m_dtype;
    Plan &m_plan;
    std::unordered_map<std::string, Outputs> m_readers;
    /// By kind and mend: the first, and how many there are.
    std::map<std::pair<std::string, std::string>, std::pair<Diagnostic, int>> m_found;
};

/// What rules put into the bulk of a quantised weight by hand must be quantised already.
void checkTargetCasts(Plan &plan)
{
    for (const auto &composite : plan.composites) {
        const PlannedTensor *planned = plan.find(composite->parts[0].key);
        if (composite->kind != Composite::Kind::Quantised || !planned || !planned->tensor ||
            !isFloat8(planned->tensor->dtype()) || planned->beforeFinalCast == planned->tensor ||
            planned->beforeFinalCast->dtype() == planned->tensor->dtype())
            continue;
        plan.diagnostics.push_back(
            {Diagnostic::Severity::Problem, "scaled_float8",
             fmt::format("{}: the target stores it as {}, and a cast alone does not quantise", planned->key,
                         composite->encoding),
             planned->key});
    }
}

} // namespace

void checkStoredParts(const PlainView &source, const PartHandling &handling, std::optional<DType> dtype,
                      Plan &plan)
{
    if (plan.target)
        checkTargetCasts(plan);
    const auto isFolded = [&](const PartedWeight &weight) { return source.isFolded(weight); };
    if (std::ranges::all_of(source.weights(), isFolded))
        return;
    PartChecker checker(source, handling, dtype, plan);
    for (const PartedWeight &weight : source.weights()) {
        if (!isFolded(weight))
            checker.check(weight);
    }
    checker.report();
}

} // namespace tensorgraft
