#include "core/formats/deepspeed/ranks.h"

#include "core/base/text.h"
#include "core/formats/distributed/rank_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace tensorgraft::deepspeed {
namespace {

/// The optimizer's count of steps for its first partition, or null.
Value stepOf(const Node &zero, const Context &context)
{
    const Node *base = zero.child("base_optimizer_state");
    base = base ? base : zero.child("optimizer_state_dict");
    const Node *states = base ? base->child("state") : nullptr;
    const Node *step =
        states && !states->children.empty() ? states->children[0].node->child("step") : nullptr;
    if (!step || !step->tensor)
        return step ? step->value : Value();
    if (step->tensor->dtype() != DType::Float32 || step->tensor->count() != 1)
        return {};
    return double{step->tensor->readAll(context).as<float>()[0]};
}

/// It is an integer, or an enum that is pickled by value or by name. Null where there is none.
Value stageOf(const Node &zero)
{
    const Node *stage = zero.child("zero_stage");
    if (!stage || !stage->value.isText())
        return stage ? stage->value : Value();
    const std::string &text = stage->value.asText();
    return text == "2" || text.ends_with("'gradients'") ? Value(2) : stage->value;
}

std::int64_t rankCountOf(const Value &count)
{
    const Shape counts = count.isList() ? count.asIntegers() : Shape{count.asInteger()};
    if (counts.empty() || counts[0] < 1 || counts[0] > distributed::maxRanks ||
        std::ranges::count(counts, counts[0]) != std::ssize(counts))
        throw Error(fmt::format("its partition_count {} is not one number from 1 to {}", describe(count),
                                distributed::maxRanks));
    return counts[0];
}

} // namespace

TrainedPartitions readTrained(StepFolder &step)
{
    TrainedPartitions trained;
    std::set<std::string> unread(step.optimizerFiles().begin(), step.optimizerFiles().end());
    Value::Map first;
    // The first file says how many there are.
    for (std::int64_t rank = 0, ranks = 1; rank < ranks; ++rank) {
        const std::string name = step.optimizerFile(rank);
        const NodePtr file = step.openOptimizerFile(rank);
        unread.erase(name);
        step.naming(name, [&] {
            const Node &zero = child(*file, "optimizer_state_dict");
            if (zero.child("ds_zero_partition_groups"))
                step.refuseModelParallel(name);
            const Value::Map facts = {{"partition_count", valueAt(zero, "partition_count")},
                                      {"step", stepOf(zero, step.context())},
                                      {"ds_version", valueAt(*file, "ds_version")},
                                      {"zero_stage", stageOf(zero)}};
            if (rank == 0) {
                first = facts;
                ranks = rankCountOf(facts[0].value);
                trained.paddings = valueAt(zero, "param_alignment_paddings");
                trained.isStage2 = facts[3].value == 2;
            }
            requireSame(facts, first);
            Partitions &partitions = trained.ranks.emplace_back();
            for (const Child &flat :
                 child(zero, step.isStage3() ? "fp32_flat_groups" : "single_partition_of_fp32_groups")
                     .children)
                partitions.push_back(std::make_shared<Partition>(*flat.node));
            const auto isAsLong = [&](const auto &ours, const auto &theirs) {
                return !step.isStage3() || ours->count() == theirs->count();
            };
            if (!std::ranges::equal(partitions, trained.ranks[0], isAsLong))
                throw Error("its partitions are not like those of rank 0, so they are not of one save");
        });
    }
    if (!unread.empty())
        throw Error(fmt::format("{} is not among the files of its {}, so it is from another save",
                                step.shown(*unread.begin()), counted(std::ssize(trained.ranks), "rank")));
    return trained;
}

std::vector<Partitions> readFrozen(StepFolder &step, const NodePtr &model,
                                   const std::vector<Parameter> &frozen, std::int64_t ranks)
{
    const auto factsOf = [](const Node &file) {
        return Value::Map{{"global_steps", valueAt(file, "global_steps")},
                          {"dp_world_size", valueAt(file, "dp_world_size")},
                          {"param_shapes", valueAt(file, "param_shapes")}};
    };
    const Value::Map first = factsOf(*model);
    std::vector<Partitions> parts(frozen.size());
    for (std::int64_t rank = 0; rank < ranks; ++rank) {
        const std::string name = step.modelFile(rank);
        const NodePtr file = rank == 0 ? model : step.openModelFile(rank);
        step.naming(name, [&] {
            requireSame(factsOf(*file), first);
            for (std::size_t i = 0; i < frozen.size(); ++i) {
                const std::vector<Child> &fragments = child(*file, "frozen_param_fragments").children;
                if (fragments.size() != frozen.size() || fragments[i].name.text != frozen[i].name)
                    throwMisfit();
                parts[i].push_back(std::make_shared<Partition>(*fragments[i].node));
            }
        });
    }
    return parts;
}

} // namespace tensorgraft::deepspeed
