#include "core/model/folders/weight_copies.h"

#include "core/formats/format.h"
#include "core/formats/open/candidates.h"
#include "core/tensor/cast.h"

#include <algorithm>
#include <cmath>

namespace tensorgraft {
namespace {

/// A lone layer is as large as many another.
constexpr std::int64_t leastTensors = 4;
constexpr std::int64_t sampledValues = 16;

/// Within the rounding of bfloat16, and of float16's smallest numbers.
bool startsAlike(const Tensor &a, const Tensor &b, const Context &context)
{
    if (a.shape() != b.shape() || !isReal(a.dtype()) || !isReal(b.dtype()))
        return false;
    const std::int64_t count = std::min(a.count(), sampledValues);
    return std::ranges::equal(
        readDoubles(a, 0, count, context), readDoubles(b, 0, count, context),
        [](double x, double y) { return x == y || std::abs(x - y) <= 0.005 * std::abs(x) + 1e-7; });
}

} // namespace

WeightCopies::WeightCopies(const Checkpoint &weights, const ModelFolder &model, const Context &context)
    : m_weights(weights), m_model(model), m_context{.stop = context.stop}
{
    std::map<const Component *, std::pair<Sizes, std::int64_t>> components;
    for (const Item &item : weights.items()) {
        if (item.isTensor()) {
            auto &[sizes, tensors] = components[model.componentOf(item.key)];
            ++sizes[item.tensor()->count()];
            ++tensors;
        }
    }
    for (auto &[component, found] : components) {
        if (found.second >= leastTensors)
            m_sizes.push_back(std::move(found.first));
    }
}

std::vector<std::string> WeightCopies::filesIfCopy(const std::string &path) const
{
    CheckpointPtr other;
    try {
        other = openCheckpoint(path, m_context);
    } catch (const Error &) {
        return {};
    }
    Sizes theirs;
    for (const Item &item : other->items()) {
        if (item.isTensor())
            ++theirs[item.tensor()->count()];
    }
    const auto isCovered = [&](const Sizes &ours) {
        double elements = 0;
        double sharedElements = 0;
        std::int64_t tensors = 0;
        std::int64_t sharedTensors = 0;
        for (const auto &[size, count] : ours) {
            const std::int64_t shared = std::min(count, theirs[size]);
            elements += static_cast<double>(size) * static_cast<double>(count);
            sharedElements += static_cast<double>(size) * static_cast<double>(shared);
            tensors += count;
            sharedTensors += shared;
        }
        // An embedding table alone can be most of a model's elements.
        return sharedElements > elements / 2 && 2 * sharedTensors > tensors;
    };
    std::vector<std::string> files;
    if (std::ranges::any_of(m_sizes, isCovered))
        std::ranges::transform(other->folder()->openedFiles(), std::back_inserter(files), &FileStamp::path);
    return files;
}

bool WeightCopies::isCopiedCheckpoint(const std::string &folder) const
{
    try {
        return !needsChoice(folder, m_context) && !filesIfCopy(folder).empty() && isCopiedModel(folder);
    } catch (const Error &) {
        return false;
    }
}

bool WeightCopies::isCopiedModel(const std::string &path) const
{
    try {
        const CheckpointPtr other = openFolder(path, m_context, {}).weights;
        const auto isCopyOf = [&](const std::string &prefix) {
            return std::ranges::all_of(other->items(), [&](const Item &item) {
                const Item *ours = m_weights.find(prefix + item.key);
                return !item.isTensor() ||
                       (ours && ours->isTensor() && startsAlike(*ours->tensor(), *item.tensor(), m_context));
            });
        };
        return isCopyOf("") || std::ranges::any_of(m_model.components, isCopyOf, &Component::prefix);
    } catch (const Error &) {
        return false;
    }
}

} // namespace tensorgraft
