#include "core/jobs/lend.h"

#include "core/base/diagnostic_report.h"
#include "core/engine/conversion.h"
#include "core/io/file.h"
#include "core/jobs/policy.h"
#include "core/tensor/views.h"

#include <numeric>
#include <unordered_map>

namespace tensorgraft::jobs {
namespace {

/// What a job would otherwise see to.
struct Terms {
    Policy policy;
    std::vector<FileStamp> files;
};

class WatchedTensor final : public Tensor {
public:
    WatchedTensor(TensorPtr inner, std::shared_ptr<const Terms> terms, Diagnostics findings)
        : Tensor(inner->dtype(), inner->shape()), m_inner(std::move(inner)), m_terms(std::move(terms)),
          m_findings(std::move(findings))
    {
    }

    const TensorPtr &inner() const { return m_inner; }
    TensorPtr around(TensorPtr other) const
    {
        return std::make_shared<WatchedTensor>(std::move(other), m_terms, m_findings);
    }

    std::int64_t efficientReadCount() const override { return m_inner->efficientReadCount(); }
    bool hasData() const override { return m_inner->hasData(); }
    std::string storedAs() const override { return m_inner->storedAs(); }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        Context judging = context;
        judging.onDiagnostic = [&](const Diagnostic &told) {
            const Diagnostic judged = m_terms->policy.judged(told);
            // The reader's job may still allow it.
            context.tell(judged.isProblem() ? told : judged);
        };
        for (const Diagnostic &finding : m_findings)
            judging.tell(finding);
        m_inner->read(first, count, out, judging);
        if (const std::optional<FileRange> range = m_inner->fileRange(first, count); range && range->file)
            return range->file->stamp().requireUnchanged();
        for (const FileStamp &file : m_terms->files)
            file.requireUnchanged();
    }

    TensorPtr m_inner;
    std::shared_ptr<const Terms> m_terms;
    Diagnostics m_findings;
};

/// Keeps ties.
class Lender {
public:
    Lender(Policy policy, const std::vector<CheckpointPtr> &inputs)
        : m_terms(std::make_shared<Terms>(Terms{std::move(policy), filesReadFor(inputs)}))
    {
    }

    TensorPtr lend(const TensorPtr &tensor, Diagnostics findings = {})
    {
        if (!findings.empty())
            return std::make_shared<WatchedTensor>(tensor, m_terms, std::move(findings));
        TensorPtr &lent = m_lent[tensor.get()];
        if (!lent)
            lent = std::make_shared<WatchedTensor>(tensor, m_terms, Diagnostics());
        return lent;
    }

private:
    std::shared_ptr<const Terms> m_terms;
    std::unordered_map<const Tensor *, TensorPtr> m_lent;
};

std::unordered_map<std::string, Diagnostics> findingsByKey(const Checkpoint &checkpoint)
{
    std::unordered_map<std::string, Diagnostics> found;
    for (const auto &[diagnostic, keys] : checkpoint.contents().findings) {
        for (const std::string &key : keys)
            found[key].emplace_back(diagnostic).message.insert(0, checkpoint.path() + ": ");
    }
    return found;
}

TensorPtr along(const TensorPtr &tensor, std::size_t axis, const AxisRange &range)
{
    if (range.length <= 1)
        return sliced(tensor, axis, range.length == 0 ? 0 : range.start, range.length);
    if (range.step > 0)
        return sliced(tensor, axis, range.start, range.length, range.step);
    std::vector<std::int64_t> backwards(range.length);
    std::iota(backwards.rbegin(), backwards.rend(), 0);
    const std::int64_t lowest = range.start + (range.length - 1) * range.step;
    return selected(sliced(tensor, axis, lowest, range.length, -range.step), axis, std::move(backwards));
}

} // namespace

Value LendResult::json() const
{
    Value report = fields;
    addDiagnostics(report, diagnostics);
    return report;
}

LendResult run(const LendRequest &request)
{
    const Checkpoint &checkpoint = *request.checkpoint;
    const Rooted rooted(request.checkpoint, {request.root.empty() ? std::string(wholeFile) : request.root});
    Log log(Policy(request.allow), {});
    log.add(findingsIn(checkpoint, [](const std::string &) { return false; }));
    LendResult result{{log.diagnostics()}};

    Lender lender(log.policy(), {request.checkpoint});
    std::unordered_map<std::string, Diagnostics> findings = findingsByKey(checkpoint);
    const bool isSound = result.ok();
    Value::Map values;
    for (const Item *item : rooted.items()) {
        std::string key(rooted.keyOf(*item));
        if (!item->isTensor())
            values.push_back({std::move(key), plainValue(*item->node)});
        else if (isSound)
            result.tensors.push_back({std::move(key), lender.lend(item->tensor(), findings[item->key])});
    }
    Value::Map metadata;
    for (const auto &[name, text] : checkpoint.contents().metadata)
        metadata.push_back({name, text});
    const Rooted weights = request.root.empty() ? Rooted(request.checkpoint) : rooted;
    result.fields = Value::Map{{"format", checkpoint.contents().format},
                               {"root", weights.root()},
                               {"other_roots", Value::listOf(weights.otherRoots())},
                               {"values", std::move(values)},
                               {"metadata", std::move(metadata)}};
    return result;
}

LendResult lendOutputOf(const PlanResult &planned)
{
    const Plan &plan = planned.plan;
    LendResult result{{planned.diagnostics, planned.recipePath}};
    // Only a folder gets the recipe's files.
    std::erase_if(result.diagnostics, [](const Diagnostic &one) { return one.kind == "file"; });
    result.fields = Value::Map{{"root", plan.source.root()},
                               {"missing", Value::listOf(plan.missing)},
                               {"unused", Value::listOf(plan.unused)},
                               {"dropped", Value::listOf(plan.dropped)}};
    if (!result.ok())
        return result;
    Lender lender(Policy(planned.request), plan.inputs);
    for (const PlannedTensor &one : plan.tensors)
        result.tensors.push_back({one.key, lender.lend(one.tensor)});
    return result;
}

TensorPtr partOf(const TensorPtr &lent, const std::vector<AxisRange> &ranges, Shape shape)
{
    // Inside the watch, where a view can tell which bytes it needs.
    const auto &watched = dynamic_cast<const WatchedTensor &>(*lent);
    TensorPtr part = watched.inner();
    for (std::size_t axis = 0; axis < ranges.size(); ++axis)
        part = along(part, axis, ranges[axis]);
    return watched.around(reshaped(part, std::move(shape)));
}

} // namespace tensorgraft::jobs
