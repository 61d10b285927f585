#include "core/jobs/parts.h"

#include "core/model/model.h"

namespace tensorgraft::jobs {
namespace {

void add(Holders &holders, const std::shared_ptr<const Composite> &weight)
{
    // One part alone is a plain tensor under a wrapper's name.
    for (const Composite::Part &part : weight->parts) {
        if (weight->parts.size() > 1)
            holders.try_emplace(part.key, Holder{weight, &part == weight->parts.data()});
    }
}

} // namespace

Holders holdersIn(const CheckpointPtr &checkpoint)
{
    Holders holders;
    for (const Composite &composite : modelOf(*checkpoint).composites)
        add(holders, {checkpoint, &composite});
    return holders;
}

Holders holdersIn(const Plan &plan)
{
    Holders holders;
    for (const auto &composite : plan.composites)
        add(holders, composite);
    return holders;
}

} // namespace tensorgraft::jobs
