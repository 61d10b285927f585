// The exporter gives both models the same examples, so equal values show which inputs it has bound, and in
// which layout. Programs that were exported apart are bound by names, then by shapes, then in order.

#include "core/run/export/open_model.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace tensorgraft {
namespace {

enum class InputForm { AsItIs, ChannelsFirst, ChannelsLast, Reshaped };

Shape withoutOnes(Shape shape)
{
    std::erase(shape, 1);
    return shape;
}

/// Null where the tensor has no such form.
TensorPtr inForm(const TensorPtr &tensor, InputForm form, const Shape &wanted)
{
    if (form == InputForm::AsItIs)
        return tensor;
    if (form == InputForm::Reshaped)
        return withoutOnes(tensor->shape()) == withoutOnes(wanted) ? reshaped(tensor, wanted) : nullptr;
    if (tensor->rank() < 3)
        return nullptr;
    std::vector<std::size_t> order(tensor->rank());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + 1, form == InputForm::ChannelsFirst ? order.end() - 1 : order.begin() + 2,
                order.end());
    return permuted(tensor, order);
}

bool haveEqualValues(const TensorPtr &a, const TensorPtr &b)
{
    if (a->shape() != b->shape() || (a->dtype() != b->dtype() && !(isReal(a->dtype()) && isReal(b->dtype()))))
        return false;
    return std::ranges::equal(cast(a, b->dtype())->readAll().as<char>(), b->readAll().as<char>());
}

bool areOfOneKind(const Tensor &a, const Tensor &b)
{
    return isFloating(a.dtype()) == isFloating(b.dtype()) && isComplex(a.dtype()) == isComplex(b.dtype());
}

/// The graph's sizes, of which those that it leaves open are -1.
bool fits(const Shape &shape, const Shape &taken)
{
    return std::ranges::equal(shape, taken, [](std::int64_t a, std::int64_t b) { return b == -1 || a == b; });
}

/// The axis of an image that the graph's first convolution takes as channels. None unless only permutations
/// and padding lie between.
std::optional<std::size_t> channelAxisOf(const compute::Graph &graph, std::size_t input)
{
    constexpr std::size_t imageRank = 4;
    compute::ValueId value = graph.inputs[input].value;
    Shape axes(graph.values[value].shape.size());
    std::iota(axes.begin(), axes.end(), 0);
    for (const compute::GraphNode &node : graph.nodes) {
        if (axes.size() < imageRank || node.arguments.empty() || node.results.empty() ||
            node.arguments[0].operand != compute::Operand::of(value))
            continue;
        if (node.op.starts_with("aten.conv"))
            return axes[1];
        if (const compute::Operand *dims = node.find("dims"); dims && node.op == "aten.permute.default") {
            if (dims->items.size() != axes.size())
                return std::nullopt;
            const Shape before = axes;
            for (std::size_t i = 0; i < axes.size(); ++i)
                axes[i] = before[resolveAxis(dims->items[i].integer, axes.size())];
        } else if (node.op != "aten.contiguous.default" && node.op != "aten.pad.default") {
            continue;
        }
        value = node.results[0];
    }
    return std::nullopt;
}

struct InputSource {
    std::size_t index = 0;
    InputForm form = InputForm::AsItIs;
};

class InputBinder {
public:
    InputBinder(const Program &teacher, const Program &student)
        : m_teacher(teacher), m_student(student), m_sources(student.examples.size()),
          m_isTaken(teacher.examples.size())
    {
        for (const bool byValues : {true, false}) {
            for (const bool byName : {true, false}) {
                for (std::size_t i = 0; i < m_sources.size(); ++i)
                    bind(i, byValues, byName);
            }
        }
    }

    const std::optional<InputSource> &sourceOf(std::size_t input) const { return m_sources[input]; }

    /// Whether an input without a source is one that only the student has, such as a mask.
    bool isStudentsOwn(std::size_t input) const
    {
        const Tensor &own = *m_student.examples[input].tensor;
        for (std::size_t i = 0; i < m_isTaken.size(); ++i) {
            const Tensor &other = *m_teacher.examples[i].tensor;
            if (!m_isTaken[i] && areOfOneKind(other, own) && other.rank() == own.rank())
                return false;
        }
        return std::ranges::count(m_isTaken, true) > 0;
    }

private:
    void bind(std::size_t input, bool byValues, bool byName)
    {
        using enum InputForm;
        const auto &[name, own] = m_student.examples[input];
        const Shape &taken = m_student.graph.values[m_student.graph.inputs[input].value].shape;
        for (const InputForm form : {AsItIs, ChannelsFirst, ChannelsLast, Reshaped}) {
            for (std::size_t i = 0; i < m_isTaken.size() && !m_sources[input]; ++i) {
                const KeyedTensor &other = m_teacher.examples[i];
                const TensorPtr formed = inForm(other.tensor, form, own->shape());
                if (m_isTaken[i] || !formed || (byName && other.name != name))
                    continue;
                if (byValues ? haveEqualValues(formed, own)
                             : areOfOneKind(*formed, *own) && fits(formed->shape(), taken)) {
                    m_sources[input] = {i, form == AsItIs ? formByCode(i, input) : form};
                    m_isTaken[i] = true;
                }
            }
        }
    }

    /// Where an image has as many channels as rows and columns, only the code shows its layout.
    InputForm formByCode(std::size_t source, std::size_t input) const
    {
        const TensorPtr &image = m_teacher.examples[source].tensor;
        const std::optional<std::size_t> theirs = channelAxisOf(m_teacher.graph, source);
        const std::optional<std::size_t> own = channelAxisOf(m_student.graph, input);
        const InputForm form = theirs == 1U && own == image->rank() - 1   ? InputForm::ChannelsLast
                               : theirs == image->rank() - 1 && own == 1U ? InputForm::ChannelsFirst
                                                                          : InputForm::AsItIs;
        const TensorPtr formed = inForm(image, form, {});
        return formed && formed->shape() == image->shape() ? form : InputForm::AsItIs;
    }

    const Program &m_teacher;
    const Program &m_student;
    std::vector<std::optional<InputSource>> m_sources;
    std::vector<bool> m_isTaken;
};

} // namespace

KeyedTensors inputsOfStudent(const Program &teacher, const Program &student,
                             const KeyedTensors &teachersInputs)
{
    const InputBinder binder(teacher, student);
    KeyedTensors inputs = student.examples;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        auto &[name, tensor] = inputs[i];
        const std::optional<InputSource> &source = binder.sourceOf(i);
        if (!source && binder.isStudentsOwn(i))
            continue;
        const TensorPtr formed =
            source ? inForm(teachersInputs.at(source->index).tensor, source->form, tensor->shape()) : nullptr;
        if (!formed) {
            std::string given;
            for (const KeyedTensor &one : teachersInputs)
                given += fmt::format("{}{} {}", given.empty() ? "" : ", ", one.name, describe(*one.tensor));
            throw FileError(student.name, fmt::format("it takes {} as {}, and {} is given {}", name,
                                                      describe(*tensor), teacher.name, given));
        }
        tensor = cast(formed, tensor->dtype());
    }
    return inputs;
}

} // namespace tensorgraft
