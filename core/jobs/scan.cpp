#include "core/jobs/scan.h"

#include "core/checkpoint/buffers.h"
#include "core/jobs/parts.h"
#include "core/jobs/policy.h"
#include "core/stats/statistics.h"

#include <fmt/core.h>

namespace tensorgraft::jobs {
namespace {

using Kind = Suspect::Kind;

struct Entry {
    std::string key;
    TensorPtr tensor;
    bool isInRoot = true;
};

std::vector<Entry> entriesOf(const Plan &plan)
{
    std::vector<Entry> entries;
    const Holders holders = holdersIn(plan);
    for (const PlannedTensor &planned : plan.tensors) {
        const auto holder = holders.find(planned.key);
        const Composite *weight = holder == holders.end() ? nullptr : holder->second.weight.get();
        if (!weight || !weight->value || weight->kind != Composite::Kind::Quantised)
            entries.push_back({planned.key, planned.tensor});
        else if (holder->second.isBulk)
            entries.push_back({planned.key, weight->value});
    }
    if (plan.output.keepRest && !plan.target) {
        for (const Item &item : plan.source.checkpoint()->items()) {
            if (item.isTensor() && !plan.source.contains(item))
                entries.push_back({item.key, item.tensor(), false});
        }
    }
    std::erase_if(entries, [](const Entry &entry) {
        return !entry.tensor || !(isFloating(entry.tensor->dtype()) || isComplex(entry.tensor->dtype()));
    });
    return entries;
}

std::optional<Suspect> judge(const Entry &entry, const Statistics &values)
{
    const auto suspect = [&](Kind kind, std::string description) {
        return Suspect{kind, entry.key, entry.isInRoot, std::move(description)};
    };
    const auto some = [&](std::int64_t count, const char *what) {
        return fmt::format("{} of {} values {} {}", count, values.count(), count == 1 ? "is" : "are", what);
    };
    if (values.nans > 0)
        return suspect(Kind::NaN,
                       some(values.nans, "NaN") + (values.infinities > 0
                                                       ? fmt::format(", and {} infinite", values.infinities)
                                                       : ""));
    if (isDerivedBuffer(entry.key, *entry.tensor))
        return std::nullopt;
    if (values.infinities > 0)
        return suspect(Kind::Infinity, some(values.infinities, "infinite"));
    if (!entry.isInRoot || entry.tensor->count() < 2 || values.min != values.max)
        return std::nullopt;
    return suspect(values.max == 0 ? Kind::Zeros : Kind::Constant,
                   fmt::format("all {} values are {:g}", values.count(), values.max + 0.0));
}

} // namespace

ScanResult run(const ScanRequest &request, const Context &context)
{
    const Log log(Policy(request.planned->request), context, Log::OnProblem::Continue);
    std::vector<Entry> entries = entriesOf(request.planned->plan);
    ScanResult result;
    result.unread = static_cast<std::int64_t>(
        std::erase_if(entries, [](const Entry &entry) { return !entry.tensor->hasData(); }));
    Tensors tensors;
    std::ranges::transform(entries, std::back_inserter(tensors), &Entry::tensor);
    const std::vector<std::optional<Statistics>> statistics = statisticsOf(tensors, log.context());
    for (std::size_t at = 0; at < entries.size(); ++at) {
        ++(statistics[at] ? result.scanned : result.unread);
        if (std::optional<Suspect> suspect =
                statistics[at] ? judge(entries[at], *statistics[at]) : std::nullopt)
            result.suspects.push_back(std::move(*suspect));
    }
    std::ranges::stable_sort(result.suspects, {}, &Suspect::kind);
    result.diagnostics = log.diagnostics();
    return result;
}

} // namespace tensorgraft::jobs
