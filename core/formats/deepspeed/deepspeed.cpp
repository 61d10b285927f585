// `latest` names the folder of a step. There, a `*_model_states.pt` has the `module`'s state dict and the
// `param_shapes` of each group of the optimizer, and every rank's `*_optim_states.pt` has its flat partitions
// of the trained weights in float32.
//
// - Stages 1 and 2 flatten a group and cut it into equal partitions. The module is whole, but may be of 16
// bits.
// - Stage 3 cuts each parameter into equal parts, with padding, and a rank's partitions are its parts in a
// row.
//   The module's parameters are empty. Each rank has a model file, with its parts of the frozen ones.

#include "core/formats/deepspeed/deepspeed.h"

#include "core/base/checked.h"
#include "core/base/text.h"
#include "core/formats/deepspeed/partition.h"
#include "core/formats/distributed/rank_files.h"
#include "core/formats/input_checks.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

namespace tensorgraft {
namespace {

using deepspeed::Partition;
using Partitions = std::vector<std::shared_ptr<Partition>>;

constexpr std::string_view modelSuffix = "_model_states.pt";
constexpr std::string_view optimizerSuffix = "_optim_states.pt";
constexpr std::string_view wholeModelFile = "mp_rank_00_model_states.pt";
constexpr std::int64_t maxTagBytes = 4096;
/// The entries of a model file that the joined module replaces.
constexpr std::array<std::string_view, 6> describingModule = {
    "module",        "buffer_names",        "param_shapes",
    "shared_params", "frozen_param_shapes", "frozen_param_fragments"};

bool isStatesFile(const std::string &name)
{
    return name.find("mp_rank_") != std::string::npos &&
           (name.ends_with(modelSuffix) || name.ends_with(optimizerSuffix));
}

/// As a trainer saves them beside DeepSpeed's files.
bool isGatheredWeights(const std::string &name)
{
    return name.ends_with(".safetensors") || name.ends_with(".index.json") || name.ends_with("_model.bin");
}

bool recognises(const Input &input)
{
    if (!input.isFolder())
        return false;
    const Folder &folder = *input.folder;
    const std::vector<std::string> names = folder.list();
    if (std::ranges::any_of(names, isGatheredWeights))
        return false;
    const auto holdsStep = [&](const std::string &name) {
        try {
            return folder.hasFolder(name) && std::ranges::any_of(folder.list(name), isStatesFile);
        } catch (const Error &) {
            return false;
        }
    };
    // The whole model's file alone is an ordinary one.
    const auto isPart = [](const std::string &name) { return isStatesFile(name) && name != wholeModelFile; };
    return std::ranges::any_of(names, isPart) ||
           (folder.hasFile("latest") && std::ranges::any_of(names, holdsStep));
}

/// Empty, or a subfolder with its slash.
std::string stepFolderOf(const Folder &folder)
{
    if (std::ranges::any_of(folder.list(), isStatesFile))
        return {};
    const ByteSourcePtr latest = folder.open("latest");
    const std::string tag(trimmed(latest->readText(0, std::min(latest->size(), maxTagBytes))));
    if (tag.empty() || !folder.hasFolder(tag))
        throw Error(fmt::format("its file latest names the step '{}', which is missing; name a step's folder",
                                printable(tag)));
    return tag + '/';
}

/// Null where it is absent or None.
const Node *optionalChild(const Node &node, std::string_view name)
{
    const Node *child = node.child(name);
    return child && !(child->kind == Node::Kind::Value && child->value.isNull()) ? child : nullptr;
}

const Node &child(const Node &node, std::string_view name)
{
    const Node *found = optionalChild(node, name);
    if (!found)
        throw Error(fmt::format("it has no '{}'", name));
    return *found;
}

Value valueAt(const Node &node, std::string_view name)
{
    const Node *found = node.child(name);
    return found ? plainValue(*found) : Value();
}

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

struct Parameter {
    std::string name;
    Shape shape;
};

std::vector<Parameter> parametersIn(const Node &shapes)
{
    std::vector<Parameter> parameters;
    parameters.reserve(shapes.children.size());
    for (const Child &entry : shapes.children)
        parameters.push_back({entry.name.text, plainValue(*entry.node).asIntegers()});
    return parameters;
}

TensorPtr joined(Tensors runs, const Parameter &parameter, DType dtype)
{
    if (runs.empty())
        return tensorInMemory(dtype, parameter.shape, "");
    return reshaped(concatenated(std::move(runs), 0), parameter.shape);
}

class Reader {
public:
    explicit Reader(const Input &input) : m_input(input), m_step(stepFolderOf(*input.folder)) {}

    Contents read()
    {
        listFiles();
        const std::string name = m_isStage3 ? rankFile("", 0, modelSuffix) : std::string(wholeModelFile);
        m_model = open(name);
        naming(name, [&] {
            if (const Value parts = valueAt(*m_model, "mp_world_size");
                parts.isInteger() && parts.asInteger() > 1)
                refuseModelParallel(name);
            child(*m_model, "module");
        });
        const Node *shapes = optionalChild(*m_model, "param_shapes");
        if (m_isStage3 || (shapes && !m_optimizerFiles.empty())) {
            readPartitions();
            naming(name, [&] { joinTrained(child(*m_model, "param_shapes")); });
        } else if (shapes) {
            m_contents.warn("it has no *_optim_states.pt, so the weights are the module's, which may be of "
                            "lower precision than those that were trained");
        }
        if (m_isStage3)
            joinFrozen();
        if ((m_isStage3 || m_isStage2) && m_model->child("frozen_param_shapes") &&
            !optionalChild(*m_model, "frozen_param_shapes"))
            m_contents.problem("partial",
                               "it was saved with exclude_frozen_parameters, so any that the model "
                               "has are absent");
        naming(name, [&] { assemble(child(*m_model, "module")); });
        return std::move(m_contents);
    }

private:
    static std::string rankFile(std::string_view prefix, std::int64_t rank, std::string_view suffix)
    {
        return fmt::format("{}zero_pp_rank_{}_mp_rank_00{}", prefix, rank, suffix);
    }

    [[noreturn]] void refuseModelParallel(const std::string &name) const
    {
        throw FileError(
            m_input.path,
            fmt::format("{} shows that the job split the model by tensors, layers or experts too, "
                        "which cannot be undone from DeepSpeed's files; for tensors alone, convert "
                        "'{}mp_rank_<r>_model_states.pt' with a recipe that joins them",
                        m_step + name, m_step));
    }

    void naming(const std::string &name, const std::function<void()> &action) const
    {
        try {
            action();
        } catch (const FileError &) {
            throw;
        } catch (const Error &error) {
            throw Error(fmt::format("{}: {}", m_step + name, error.what()));
        }
    }

    NodePtr open(const std::string &name)
    {
        m_input.context.throwIfStopped();
        if (!m_input.folder->hasFile(m_step + name))
            throw FileError(m_input.path, fmt::format("its file {} is missing", m_step + name));
        Contents file = distributed::readRankFile(m_input.folder->open(m_step + name));
        // The warnings are of objects beside the weights, which are not read.
        std::erase_if(file.findings, [](const Finding &finding) { return !finding.diagnostic.isProblem(); });
        distributed::addFindingsOf(m_contents, file, m_step + name);
        return file.tree;
    }

    void listFiles()
    {
        for (const std::string &name : m_input.folder->list(m_step.empty() ? "." : m_step)) {
            const bool isPart =
                name.starts_with("layer_") || name.starts_with("expert_") || name.starts_with("expp_rank_");
            if (isPart ? name.ends_with("_states.pt")
                       : isStatesFile(name) && name.find("mp_rank_00_") == std::string::npos)
                refuseModelParallel(name);
            if (isStatesFile(name) && name.ends_with(optimizerSuffix))
                m_optimizerFiles.insert(name);
            m_isStage3 = m_isStage3 || (name.starts_with("zero_pp_rank_") && name.ends_with(modelSuffix));
        }
    }

    /// The first file says how many there are.
    void readPartitions()
    {
        const bool isBFloat16 = !m_optimizerFiles.empty() && m_optimizerFiles.begin()->starts_with("bf16_");
        Value::Map first;
        for (std::int64_t rank = 0, ranks = 1; rank < ranks; ++rank) {
            const std::string name = rankFile(isBFloat16 ? "bf16_" : "", rank, optimizerSuffix);
            const NodePtr file = open(name);
            m_optimizerFiles.erase(name);
            naming(name, [&] {
                const Node &zero = child(*file, "optimizer_state_dict");
                if (zero.child("ds_zero_partition_groups"))
                    refuseModelParallel(name);
                const Value::Map facts = {{"partition_count", valueAt(zero, "partition_count")},
                                          {"step", stepOf(zero, m_input.context)},
                                          {"ds_version", valueAt(*file, "ds_version")},
                                          {"zero_stage", stageOf(zero)}};
                if (rank == 0) {
                    first = facts;
                    ranks = rankCountOf(facts[0].value);
                    m_paddings = valueAt(zero, "param_alignment_paddings");
                    m_isStage2 = facts[3].value == 2;
                }
                requireSame(facts, first);
                Partitions &partitions = m_ranks.emplace_back();
                for (const Child &flat :
                     child(zero, m_isStage3 ? "fp32_flat_groups" : "single_partition_of_fp32_groups")
                         .children)
                    partitions.push_back(std::make_shared<Partition>(*flat.node));
                const auto isAsLong = [&](const auto &ours, const auto &theirs) {
                    return !m_isStage3 || ours->count() == theirs->count();
                };
                if (!std::ranges::equal(partitions, m_ranks[0], isAsLong))
                    throw Error("its partitions are not like those of rank 0, so they are not of one save");
            });
        }
        if (!m_optimizerFiles.empty())
            throw Error(fmt::format("{} is not among the files of its {}, so it is from another save",
                                    m_step + *m_optimizerFiles.begin(),
                                    counted(std::ssize(m_ranks), "rank")));
    }

    /// It is an integer, or an enum that is pickled by value or by name. Null where there is none.
    static Value stageOf(const Node &zero)
    {
        const Node *stage = zero.child("zero_stage");
        if (!stage || !stage->value.isText())
            return stage ? stage->value : Value();
        const std::string &text = stage->value.asText();
        return text == "2" || text.ends_with("'gradients'") ? Value(2) : stage->value;
    }

    static std::int64_t rankCountOf(const Value &count)
    {
        const Shape counts = count.isList() ? count.asIntegers() : Shape{count.asInteger()};
        if (counts.empty() || counts[0] < 1 || counts[0] > distributed::maxRanks ||
            std::ranges::count(counts, counts[0]) != std::ssize(counts))
            throw Error(fmt::format("its partition_count {} is not one number from 1 to {}", describe(count),
                                    distributed::maxRanks));
        return counts[0];
    }

    static void requireSame(const Value::Map &facts, const Value::Map &first)
    {
        for (std::size_t i = 0; i < facts.size(); ++i) {
            if (facts[i] != first[i] && !facts[i].value.isNull() && !first[i].value.isNull())
                throw Error(fmt::format("its {} is {}, and that of rank 0 is {}, so they are not of one save",
                                        facts[i].name, describe(facts[i].value), describe(first[i].value)));
        }
    }

    [[noreturn]] static void throwMisfit()
    {
        throw Error("its shapes do not fit the ranks' partitions, so the files are not of one save");
    }

    void joinTrained(const Node &groups)
    {
        if (!m_isStage3 && groups.children.size() != m_ranks[0].size())
            throwMisfit();
        std::size_t next = 0;
        const auto passFinished = [&] {
            while (next < m_ranks[0].size() && m_ranks[0][next]->left() == 0)
                ++next;
        };
        for (std::size_t group = 0; group < groups.children.size(); ++group) {
            m_input.context.throwIfStopped();
            const std::vector<Parameter> parameters = parametersIn(*groups.children[group].node);
            if (!m_isStage3) {
                joinGroup(parameters, group);
                continue;
            }
            for (const Parameter &parameter : parameters) {
                passFinished();
                if (elementCount(parameter.shape) == 0)
                    add(parameter, joined({}, parameter, DType::Float32));
                else if (next < m_ranks[0].size())
                    joinParts(parameter, acrossRanks(next));
                else
                    throwMisfit();
            }
        }
        passFinished();
        if (m_isStage3 && next < m_ranks[0].size())
            throwMisfit();
    }

    Partitions acrossRanks(std::size_t index) const
    {
        Partitions partitions;
        partitions.reserve(m_ranks.size());
        for (const Partitions &rank : m_ranks)
            partitions.push_back(rank[index]);
        return partitions;
    }

    /// Stages 1 and 2.
    void joinGroup(const std::vector<Parameter> &parameters, std::size_t group)
    {
        const Partitions partitions = acrossRanks(group);
        const bool isPadded = m_paddings.isList() && group < m_paddings.asList().size();
        const Shape paddings =
            isPadded ? m_paddings.asList()[group].asIntegers() : Shape(parameters.size(), 0);
        if (paddings.size() != parameters.size() ||
            std::ranges::any_of(paddings, [](auto n) { return n < 0; }))
            throwMisfit();
        std::int64_t used = 0;
        for (std::size_t i = 0; i < parameters.size(); ++i)
            used = checkedAdd(used, checkedAdd(elementCount(parameters[i].shape), paddings[i]));
        // A group is padded to a multiple of twice the ranks, and the last partitions may be saved without
        // that.
        const std::int64_t ranks = std::ssize(partitions);
        const std::int64_t full = partitions[0]->count();
        for (std::int64_t rank = 0, rest = used; rank < ranks; ++rank, rest -= std::min(rest, full)) {
            const std::int64_t count = partitions[rank]->count();
            if (count > full || count < std::min(rest, full) || (rank + 1 == ranks && rest > count))
                throwMisfit();
        }
        if (checkedMultiply(full, ranks) - used >= 2 * ranks)
            throwMisfit();

        std::size_t rank = 0;
        const auto advance = [&](std::int64_t count, Tensors *runs) {
            while (count > 0) {
                while (partitions.at(rank)->left() == 0)
                    ++rank;
                const std::int64_t length = std::min(count, partitions[rank]->left());
                runs ? runs->push_back(partitions[rank]->take(length)) : partitions[rank]->skip(length);
                count -= length;
            }
        };
        for (std::size_t i = 0; i < parameters.size(); ++i) {
            Tensors runs;
            advance(elementCount(parameters[i].shape), &runs);
            advance(paddings[i], nullptr);
            add(parameters[i], joined(std::move(runs), parameters[i], partitions[0]->values().dtype()));
        }
    }

    /// Stage 3.
    void joinParts(const Parameter &parameter, const Partitions &partitions)
    {
        std::int64_t rest = elementCount(parameter.shape);
        const std::int64_t each = checkedAdd(rest, std::ssize(partitions) - 1) / std::ssize(partitions);
        Tensors runs;
        for (const std::shared_ptr<Partition> &partition : partitions) {
            if (partition->left() < each)
                throwMisfit();
            const std::int64_t length = std::min(each, rest);
            if (length > 0)
                runs.push_back(partition->take(length));
            partition->skip(each - length);
            rest -= length;
        }
        add(parameter, joined(std::move(runs), parameter, partitions[0]->values().dtype()));
    }

    void joinFrozen()
    {
        const Node *shapes = optionalChild(*m_model, "frozen_param_shapes");
        const std::vector<Parameter> frozen = shapes ? parametersIn(*shapes) : std::vector<Parameter>();
        const auto factsOf = [](const Node &file) {
            return Value::Map{{"global_steps", valueAt(file, "global_steps")},
                              {"dp_world_size", valueAt(file, "dp_world_size")},
                              {"param_shapes", valueAt(file, "param_shapes")}};
        };
        const Value::Map first = factsOf(*m_model);
        std::vector<Partitions> parts(frozen.size());
        for (std::int64_t rank = 0; rank < std::ssize(m_ranks); ++rank) {
            const std::string name = rankFile("", rank, modelSuffix);
            const NodePtr file = rank == 0 ? m_model : open(name);
            naming(name, [&] {
                requireSame(factsOf(*file), first);
                for (std::size_t i = 0; i < frozen.size(); ++i) {
                    const std::vector<Child> &fragments = child(*file, "frozen_param_fragments").children;
                    if (fragments.size() != frozen.size() || fragments[i].name.text != frozen[i].name)
                        throwMisfit();
                    parts[i].push_back(std::make_shared<Partition>(*fragments[i].node));
                }
            });
        }
        naming(rankFile("", 0, modelSuffix), [&] {
            for (std::size_t i = 0; i < frozen.size(); ++i) {
                joinParts(frozen[i], parts[i]);
                if (std::ranges::any_of(parts[i], [](const auto &part) { return part->left() > 0; }))
                    throwMisfit();
            }
        });
    }

    void add(const Parameter &parameter, TensorPtr tensor)
    {
        if (!m_joined.try_emplace(parameter.name, tensorNode(std::move(tensor))).second)
            throw Error(fmt::format("it lists the parameter '{}' twice", parameter.name));
        m_order.push_back(parameter.name);
    }

    /// Gives each further name of a parameter what its first name has.
    void addShared(const Node &module)
    {
        if (m_isStage3) {
            const Node *shared = optionalChild(*m_model, "shared_params");
            for (const Child &entry : shared ? shared->children : std::vector<Child>()) {
                // A map from the further name to the first, or a list of such pairs.
                const Value names = plainValue(*entry.node);
                const bool isPair = names.isList() && names.asList().size() == 2;
                const auto found = m_joined.find((isPair ? names.asList()[1] : names).asText());
                if (found != m_joined.end())
                    m_joined.try_emplace(isPair ? names.asList()[0].asText() : entry.name.text,
                                         NodePtr(found->second));
            }
            return;
        }
        std::unordered_map<const Tensor *, NodePtr> byStored;
        for (const Child &entry : module.children) {
            const auto found = m_joined.find(entry.name.text);
            if (found == m_joined.end() || !entry.node->tensor)
                continue;
            if (entry.node->tensor->shape() != found->second->tensor->shape())
                throwMisfit();
            byStored.try_emplace(entry.node->tensor.get(), found->second);
        }
        for (const Child &entry : module.children) {
            if (const auto found = byStored.find(entry.node->tensor.get()); found != byStored.end())
                m_joined.try_emplace(entry.name.text, found->second);
        }
    }

    /// The module gives the order, the buffers, and before stage 3 the frozen parameters.
    void assemble(const Node &module)
    {
        if (module.kind != Node::Kind::Map)
            throw Error("its module is no state dict");
        addShared(module);
        std::set<std::string> buffers;
        if (const Value names = valueAt(*m_model, "buffer_names"); names.isList()) {
            for (const Value &name : names.asList())
                buffers.insert(name.asText());
        }
        Node whole = module;
        std::vector<std::string> unfilled;
        for (Child &entry : whole.children) {
            if (auto found = m_joined.extract(entry.name.text))
                entry.node = std::move(found.mapped());
            else if (m_isStage3 && entry.node->tensor && entry.node->tensor->count() == 0 &&
                     !buffers.contains(entry.name.text))
                unfilled.push_back(entry.name.text);
        }
        for (const std::string &name : m_order) {
            if (const auto found = m_joined.find(name); m_isStage3 && found != m_joined.end())
                whole.children.push_back({{name}, found->second});
        }
        addProblem(m_contents, "partial", "no rank's file has the values of these parameters",
                   std::move(unfilled));

        // What the job saved beside the module may be weights too.
        std::vector<Child> children = {{{"module"}, std::make_shared<Node>(std::move(whole))}};
        std::ranges::copy_if(m_model->children, std::back_inserter(children), [](const Child &entry) {
            return std::ranges::count(describingModule, entry.name.text) == 0;
        });
        m_contents.tree = mapNode(std::move(children));
    }

    const Input &m_input;
    std::string m_step;
    std::set<std::string> m_optimizerFiles;
    bool m_isStage2 = false;
    bool m_isStage3 = false;
    NodePtr m_model;
    /// For each group, what follows each parameter in it; null where nothing does.
    Value m_paddings;
    std::vector<Partitions> m_ranks;
    std::unordered_map<std::string, NodePtr> m_joined;
    std::vector<std::string> m_order;
    Contents m_contents{.format = "deepspeed"};
};

Contents read(const Input &input)
{
    return Reader(input).read();
}

} // namespace

Format deepSpeedFormat()
{
    return {.name = "deepspeed", .recognises = recognises, .read = read};
}

void addIfModuleIsElsewhere(Contents &found, const Checkpoint &file)
{
    const Node &top = *file.tree();
    if (!top.child("module") || !top.child("dp_world_size") || !top.child("mp_world_size"))
        return;
    const bool lacksLayers = !optionalChild(top, "module");
    if (lacksLayers || optionalChild(top, "num_experts"))
        found.problem("partial",
                      fmt::format("DeepSpeed saved the model's {} in other files, which are not read",
                                  lacksLayers ? "layers" : "experts"));
}

} // namespace tensorgraft
