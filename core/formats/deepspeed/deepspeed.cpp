// `latest` names the folder of a step. There, a `*_model_states.pt` has the `module`'s state dict and the
// `param_shapes` of each group of the optimizer, and every rank's `*_optim_states.pt` has its flat partitions
// of the trained weights in float32.
//
// Before stage 3 the module is whole, but may be of 16 bits. In stage 3 its parameters are empty, and each
// rank has a model file, with its parts of the frozen ones.

#include "core/formats/deepspeed/deepspeed.h"

#include "core/formats/deepspeed/joining.h"
#include "core/formats/input_checks.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

namespace tensorgraft::deepspeed {
namespace {

/// The entries of a model file that the joined module replaces.
constexpr std::array<std::string_view, 6> describingModule = {
    "module",        "buffer_names",        "param_shapes",
    "shared_params", "frozen_param_shapes", "frozen_param_fragments"};

class Reader {
public:
    explicit Reader(const Input &input) : m_step(input, m_contents) {}

    Contents read()
    {
        const std::string name = m_step.modelFile(0);
        m_model = m_step.openModelFile(0);
        m_step.naming(name, [&] {
            if (const Value parts = valueAt(*m_model, "mp_world_size");
                parts.isInteger() && parts.asInteger() > 1)
                m_step.refuseModelParallel(name);
            child(*m_model, "module");
        });
        const Node *shapes = optionalChild(*m_model, "param_shapes");
        bool recordsFrozen = false;
        if (m_step.isStage3() || (shapes && !m_step.optimizerFiles().empty())) {
            const TrainedPartitions trained = readTrained(m_step);
            const auto join = m_step.isStage3() ? joinCutParameters : joinFlatGroups;
            m_step.naming(name,
                          [&] { add(join(child(*m_model, "param_shapes"), trained, m_step.context())); });
            if (m_step.isStage3())
                addFrozen(std::ssize(trained.ranks));
            recordsFrozen = m_step.isStage3() || trained.isStage2;
        } else if (shapes) {
            m_contents.warn("it has no *_optim_states.pt, so the weights are the module's, which may be of "
                            "lower precision than those that were trained");
        }
        if (recordsFrozen && m_model->child("frozen_param_shapes") &&
            !optionalChild(*m_model, "frozen_param_shapes"))
            m_contents.problem("partial",
                               "it was saved with exclude_frozen_parameters, so any that the model "
                               "has are absent");
        m_step.naming(name, [&] { assemble(child(*m_model, "module")); });
        return std::move(m_contents);
    }

private:
    void addFrozen(std::int64_t ranks)
    {
        const Node *shapes = optionalChild(*m_model, "frozen_param_shapes");
        const std::vector<Parameter> frozen = shapes ? parametersIn(*shapes) : std::vector<Parameter>();
        const std::vector<Partitions> parts = readFrozen(m_step, m_model, frozen, ranks);
        m_step.naming(m_step.modelFile(0), [&] { add(joinFrozen(frozen, parts)); });
    }

    void add(const JoinedParameters &parameters)
    {
        for (const auto &[name, tensor] : parameters) {
            if (!m_joined.try_emplace(name, tensorNode(tensor)).second)
                throw Error(fmt::format("it lists the parameter '{}' twice", name));
            m_order.push_back(name);
        }
    }

    /// Gives each further name of a parameter what its first name has.
    void addShared(const Node &module)
    {
        if (m_step.isStage3()) {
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
            else if (m_step.isStage3() && entry.node->tensor && entry.node->tensor->count() == 0 &&
                     !buffers.contains(entry.name.text))
                unfilled.push_back(entry.name.text);
        }
        for (const std::string &name : m_order) {
            if (const auto found = m_joined.find(name); m_step.isStage3() && found != m_joined.end())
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

    Contents m_contents{.format = "deepspeed"};
    StepFolder m_step;
    NodePtr m_model;
    std::unordered_map<std::string, NodePtr> m_joined;
    std::vector<std::string> m_order;
};

} // namespace
} // namespace tensorgraft::deepspeed

namespace tensorgraft {

Format deepSpeedFormat()
{
    return {.name = "deepspeed", .recognises = deepspeed::recognises, .read = [](const Input &input) {
                return deepspeed::Reader(input).read();
            }};
}

void addIfModuleIsElsewhere(Contents &found, const Checkpoint &file)
{
    const Node &top = *file.tree();
    if (!top.child("module") || !top.child("dp_world_size") || !top.child("mp_world_size"))
        return;
    const bool lacksLayers = !deepspeed::optionalChild(top, "module");
    if (lacksLayers || deepspeed::optionalChild(top, "num_experts"))
        found.problem("partial",
                      fmt::format("DeepSpeed saved the model's {} in other files, which are not read",
                                  lacksLayers ? "layers" : "experts"));
}

} // namespace tensorgraft
