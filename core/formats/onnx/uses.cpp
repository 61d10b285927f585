#include "core/formats/onnx/uses.h"

#include "core/base/text.h"

#include <algorithm>
#include <unordered_map>

namespace tensorgraft::onnx {
namespace {

using Role = GraphUse::Role;

/// `/stage/stage.0/conv/Conv` was traced in `stage.0.conv`: a numbered child repeats its parent's name.
std::string moduleOf(const Operator &op)
{
    if (const std::vector<std::string> quoted = splitText(op.scopes, '\''); quoted.size() >= 5)
        return quoted[quoted.size() - 4];
    const std::vector<std::string> segments = splitText(op.name, '/');
    std::vector<std::string> path;
    for (std::size_t i = 0; i + 1 < segments.size(); ++i) {
        if (!path.empty() && segments[i].starts_with(path.back() + '.'))
            path.pop_back();
        if (!segments[i].empty())
            path.push_back(segments[i]);
    }
    return joinText(path, ".");
}

/// What an operator's type alone says about each of its inputs.
Role roleOf(const std::string &type, std::size_t input)
{
    using enum GraphUse::Role;
    static const std::unordered_map<std::string_view, std::vector<Role>> signatures = {
        {"MatMul", {Matrix, Matrix}},
        {"Gemm", {Matrix, Matrix, Bias}},
        {"Conv", {Other, Kernel, Bias}},
        {"ConvTranspose", {Other, TransposedKernel, Bias}},
        {"BatchNormalization", {Other, Scale, Bias, Mean, Variance}},
        {"LayerNormalization", {Other, Scale, Bias}},
        {"GroupNormalization", {Other, Scale, Bias}},
        {"InstanceNormalization", {Other, Scale, Bias}},
        {"RMSNormalization", {Other, Scale}},
        {"PRelu", {Other, Scale}},
        {"LSTM", {Other, InputGates, HiddenGates, GateBiases}},
        {"GRU", {Other, InputGates, HiddenGates, GateBiases}},
        {"RNN", {Other, InputGates, HiddenGates, GateBiases}},
        {"Resize", {Other, Setting, Setting, Setting}},
        {"Upsample", {Other, Setting}},
    };
    const auto found = signatures.find(type);
    return found == signatures.end() || input >= found->second.size() ? Other : found->second[input];
}

/// As torch names a value that stands in the model's code, such as a mask or a first state of zeros.
bool isLiteral(std::string_view name)
{
    return name.find("/Constant_") != name.npos && name.ends_with("_output_0");
}

bool isVector(const Tensor &tensor)
{
    return tensor.rank() > 0 && std::ranges::count(tensor.shape(), tensor.count()) > 0;
}

class UseFinder {
public:
    explicit UseFinder(std::vector<Child> &tensors) : m_tensors(tensors), m_uses(tensors.size())
    {
        for (std::size_t i = 0; i < tensors.size(); ++i)
            m_values[tensors[i].name.text].tensor = i;
    }

    void visit(const Operator &op, std::size_t step);
    void attach();

private:
    /// What is known about a name in the graph.
    struct Flow {
        /// The stored tensor that it is, perhaps cast or transposed.
        std::optional<std::size_t> tensor;
        bool isTransposed = false;
        /// The weight that it was just multiplied by, and that has no bias yet.
        std::shared_ptr<const GraphUse> weight;
        bool isReshaped = false;
    };

    /// A subgraph also sees the names of the main graph.
    Flow flowOf(const Operator &op, std::size_t input) const;
    const Tensor &tensorOf(const Flow &flow) const { return *m_tensors[*flow.tensor].node->tensor; }
    GraphUse useOf(const Operator &op, std::size_t step, std::size_t input, const Flow &flow) const;

    std::vector<Child> &m_tensors;
    std::vector<std::shared_ptr<const GraphUse>> m_uses;
    std::unordered_map<std::string, Flow> m_values;
};

UseFinder::Flow UseFinder::flowOf(const Operator &op, std::size_t input) const
{
    if (input >= op.inputs.size() || op.inputs[input].empty())
        return {};
    auto found = m_values.find(*op.prefix + op.inputs[input]);
    if (found == m_values.end())
        found = m_values.find(op.inputs[input]);
    return found == m_values.end() ? Flow() : found->second;
}

GraphUse UseFinder::useOf(const Operator &op, std::size_t step, std::size_t input, const Flow &flow) const
{
    const Tensor &tensor = tensorOf(flow);
    GraphUse use;
    if (op.type == "Add" && input < 2 && isVector(tensor)) {
        if (const auto weight = flowOf(op, 1 - input).weight) {
            use = *weight;
            use.role = Role::Bias;
            return use;
        }
    }
    use.role = roleOf(op.type, input);
    use.step = step;
    if (op.type == "Mul" && isVector(tensor) && tensor.count() > 1)
        use.role = Role::Scale;
    if (use.role == Role::Matrix && tensor.rank() != 2)
        use.role = Role::Other;
    // Torch writes a group norm as an instance norm with ones and zeros, and then its own scale and bias.
    const bool isInGroupNorm = op.type == "InstanceNormalization" && flowOf(op, 0).isReshaped;
    if ((use.role == Role::Other || isInGroupNorm) && isLiteral(m_tensors[*flow.tensor].name.text))
        use.role = Role::Setting;
    if (use.role != Role::Other)
        use.module = moduleOf(op);
    use.outputsLast = (input == 0 ? op.transposesA : !op.transposesB) != flow.isTransposed;
    use.runsBackward = op.runsBackward;
    use.resetsFirst = op.type == "GRU" && !op.linearBeforeReset;
    return use;
}

void UseFinder::visit(const Operator &op, std::size_t step)
{
    Flow result = flowOf(op, 0);
    const bool transposes = op.type == "Transpose" && result.tensor && tensorOf(result).rank() == 2;
    if (transposes || op.type == "Identity" || op.type == "Cast") {
        result.isTransposed = result.isTransposed != transposes;
    } else {
        result = {.isReshaped = op.type == "Reshape"};
        for (std::size_t input = 0; input < op.inputs.size(); ++input) {
            const Flow flow = flowOf(op, input);
            if (!flow.tensor || m_uses[*flow.tensor])
                continue;
            const auto use = std::make_shared<GraphUse>(useOf(op, step, input, flow));
            m_uses[*flow.tensor] = use;
            // A bias comes after its weight, and leaves no room for another.
            result.weight = use->role >= Role::Matrix && use->role <= Role::Scale ? use : nullptr;
        }
    }
    if (result.tensor || result.weight || result.isReshaped)
        m_values[*op.prefix + op.output] = std::move(result);
}

void UseFinder::attach()
{
    const auto unused = std::make_shared<const GraphUse>();
    for (std::size_t i = 0; i < m_tensors.size(); ++i)
        m_tensors[i].node = tensorNode(m_tensors[i].node->tensor, m_uses[i] ? m_uses[i] : unused);
}

} // namespace

void attachUses(std::vector<Child> &tensors, const std::vector<Operator> &operators, const Context &context)
{
    UseFinder finder(tensors);
    for (std::size_t step = 0; step < operators.size(); ++step) {
        context.throwIfStopped();
        finder.visit(operators[step], step);
    }
    finder.attach();
}

} // namespace tensorgraft::onnx
