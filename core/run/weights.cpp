#include "core/run/weights.h"

#include "core/base/text.h"
#include "core/model/model.h"
#include "core/model/plain_view.h"
#include "core/plan/diagnostics.h"
#include "core/run/key_patterns.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"

#include <fmt/core.h>

#include <cstring>
#include <utility>

namespace tensorgraft {
namespace {

using compute::Slot;
using Severity = Diagnostic::Severity;

bool haveSameBytes(const Tensor &a, const Tensor &b, const Context &context)
{
    constexpr std::int64_t step = 1 << 20;
    for (std::int64_t first = 0; first < a.count() && &a != &b; first += step) {
        const Buffer ours = a.read(first, std::min(step, a.count() - first), context);
        const Buffer theirs = b.read(first, std::min(step, a.count() - first), context);
        if (std::memcmp(ours.data(), theirs.data(), ours.size()) != 0)
            return false;
    }
    return true;
}

class Loader {
public:
    Loader(const ModelState &state, std::vector<bool> kept, std::string model)
        : m_state(state), m_slots(state.slotList), m_kept(std::move(kept)), m_model(std::move(model))
    {
        m_weights.tensors.resize(m_slots.size());
        for (std::size_t i = 0; i < m_slots.size(); ++i)
            m_slotsByName[m_slots[i].name] = i;
    }

    Weights fromFile(const ModelSpec &spec, const Context &context)
    {
        const CheckpointPtr file = openModel(spec.weights, context);
        const Rooted rooted(file, wantedRoots(spec.root));
        m_weights.files = {file};
        tellRoot(rooted);
        KeyedTensors offered = plainTensorsIn(rooted, [&](const std::string &key) { return isSlot(key); });
        if (file->contents().format == "torchscript")
            std::erase_if(offered, [&](const KeyedTensor &one) {
                return rooted.wholeKey(one.name).starts_with("constants/");
            });
        return load(offered, file->path(), context);
    }

    Weights fromPlan(PlanRequest request, const Context &context)
    {
        if (!request.target && m_state.isTarget && std::ranges::count(m_kept, true) == 0) {
            request.target = m_state.own.checkpoint();
            request.targetRoot = m_state.own.root();
        } else if (!request.target) {
            request.target =
                std::make_shared<Checkpoint>(contentsOf(ownTensors()), m_state.own.checkpoint()->path());
            request.targetRoot = wholeFile;
        }
        m_weights.plan = std::make_shared<Plan>(makePlan(request, context));
        const Plan &plan = *m_weights.plan;
        m_weights.files = plan.inputs;
        m_weights.diagnostics = plan.diagnostics;
        tellRoot(plan.source);
        if (hasFatal(plan.diagnostics))
            return std::move(m_weights);
        KeyedTensors offered;
        for (const PlannedTensor &planned : plan.tensors)
            offered.push_back({planned.key, planned.tensor});
        for (const auto &composite : plan.composites)
            decode(*composite, offered);
        return load(offered, "the plan", context);
    }

private:
    bool isSlot(std::string key) const
    {
        if (!m_slotsByName.contains(key))
            std::ranges::replace(key, '/', '.');
        return m_slotsByName.contains(key);
    }

    /// Puts the weight that a plan's parts mean in their place. The composite's own value is not made of
    /// them.
    void decode(const Composite &composite, KeyedTensors &offered) const
    {
        Tensors parts;
        bool areSlots = true;
        for (const Composite::Part &part : composite.parts) {
            const auto found = std::ranges::find(offered, part.key, &KeyedTensor::name);
            if (part.tensor && found == offered.end())
                return;
            parts.push_back(part.tensor ? found->tensor : nullptr);
            areSlots = areSlots && (!part.tensor || isSlot(part.key));
        }
        if (areSlots || !composite.decode)
            return;
        std::erase_if(offered, [&](const KeyedTensor &one) {
            return std::ranges::count(composite.parts, one.name, &Composite::Part::key) > 0;
        });
        offered.push_back({composite.key, composite.decode(parts)});
    }

    void tell(Severity severity, const char *kind, const std::string &key, std::string message)
    {
        m_weights.diagnostics.push_back({severity, kind, std::move(message), key});
    }

    void tellRoot(const Rooted &rooted)
    {
        if (rooted.root() != wholeFile) {
            tell(Severity::Note, "root", {},
                 fmt::format("{} is read from the root '{}'{}", rooted.checkpoint()->path(), rooted.root(),
                             rooted.otherRoots().empty() ? ""
                                                         : " (also: " + listSome(rooted.otherRoots()) + ")"));
        }
    }

    KeyedTensors ownTensors() const
    {
        Tensors tensors;
        KeyedTensors own;
        for (const Slot &slot : m_slots) {
            const Item *item = m_state.own.find(slot.name);
            tensors.push_back(slot.owner < tensors.size() ? tensors[slot.owner]
                              : !m_state.tensors.empty()  ? m_state.tensors[slot.owner]
                              : item && item->isTensor()
                                  ? item->tensor()
                                  : shapeOnlyTensor(slot.dtype, slot.shape, "the model's code restores it"));
            if (!m_kept[slot.owner])
                own.push_back({slot.name, tensors.back()});
        }
        return own;
    }

    Weights load(const KeyedTensors &offered, const std::string &origin, const Context &context)
    {
        std::vector<std::string> givenAs(m_slots.size());
        std::vector<std::string> casts;
        for (const auto &[key, tensor] : offered) {
            std::string name = key;
            if (!m_slotsByName.contains(name))
                std::ranges::replace(name, '/', '.');
            const auto found = m_slotsByName.find(name);
            if (found == m_slotsByName.end()) {
                tell(Severity::Problem, "not_in_model", key,
                     fmt::format("{} has {}, and {} has no such tensor", origin, key, m_model));
                continue;
            }
            const Slot &slot = m_slots[found->second];
            if (m_kept[slot.owner])
                continue;
            const std::string earlier = std::exchange(givenAs[slot.owner], key);
            if (!fits(*tensor, slot, origin))
                continue;
            if (tensor->dtype() != slot.dtype)
                casts.push_back(key);
            const TensorPtr loaded = cast(tensor, slot.dtype);
            const TensorPtr before = std::exchange(m_weights.tensors[slot.owner], loaded);
            if (before && !haveSameBytes(*before, *loaded, context)) {
                tell(Severity::Problem, "tied", key,
                     fmt::format("{} and {} differ in {}, and are one tensor in {}", earlier, key, origin,
                                 m_model));
            }
        }
        for (std::size_t i = 0; i < m_slots.size(); ++i) {
            const bool isOptional = !m_state.isOptional.empty() && m_state.isOptional[i];
            if (m_slots[i].owner == i && givenAs[i].empty() && !m_kept[i] && !isOptional) {
                tell(Severity::Problem, "unfilled", m_slots[i].name,
                     fmt::format("{} lacks {}, a {} of {}{}", origin, m_slots[i].name,
                                 m_slots[i].isParameter ? "parameter" : "buffer", m_model,
                                 m_slots[i].isParameter
                                     ? ""
                                     : "; if it is never saved, name it in a model file's `keep`"));
            }
        }
        if (!casts.empty()) {
            tell(Severity::Note, "cast", {},
                 fmt::format("{} gets {} in its own dtype: {}", m_model, counted(std::ssize(casts), "tensor"),
                             listSome(casts)));
        }
        return std::move(m_weights);
    }

    bool fits(const Tensor &tensor, const Slot &slot, const std::string &origin)
    {
        const bool castsWell = (isFloating(tensor.dtype()) && isFloating(slot.dtype)) ||
                               (isInteger(tensor.dtype()) && isInteger(slot.dtype));
        const char *kind = tensor.shape() != slot.shape                 ? "shape"
                           : tensor.dtype() != slot.dtype && !castsWell ? "dtype"
                                                                        : nullptr;
        if (kind) {
            tell(Severity::Problem, kind, slot.name,
                 fmt::format("{} is {} in {}, and {} {} in {}", slot.name, describe(tensor), origin,
                             dtypeName(slot.dtype), formatShape(slot.shape), m_model));
        } else if (!tensor.hasData()) {
            tell(Severity::Problem, "no_data", slot.name,
                 fmt::format("{} has only the shape of {}", origin, slot.name));
        }
        return !kind && tensor.hasData();
    }

    const ModelState &m_state;
    const std::vector<Slot> &m_slots;
    std::vector<bool> m_kept;
    std::string m_model;
    std::unordered_map<std::string, std::size_t> m_slotsByName;
    Weights m_weights;
};

} // namespace

Weights weightsFor(const ModelSpec &spec, const ModelState &state, const std::string &model,
                   const Context &context)
{
    Weights weights{Tensors(state.slotList.size())};
    if (spec.plan || !spec.weights.empty()) {
        if (state.slotList.empty())
            throw FileError(spec.script,
                            "it has no parameters to load weights into; a frozen model has none");
        Loader loader(state, slotsMatching(state.slotList, spec.keep, fmt::format("in {}'s `keep`,", model)),
                      model);
        weights = spec.plan ? loader.fromPlan(*spec.plan, context) : loader.fromFile(spec, context);
    }
    weights.files.push_back(state.own.checkpoint());
    return weights;
}

KeyedTensors plainTensorsIn(const Rooted &rooted, const std::function<bool(const std::string &)> &isTaken)
{
    PlainView view(rooted);
    view.fold([&](const PartedWeight &weight) {
        return !weight.is(Composite::Kind::Update) && !std::ranges::all_of(weight.storedKeys, isTaken);
    });
    KeyedTensors tensors;
    for (const Item *item : view.rooted().items()) {
        if (item->isTensor())
            tensors.push_back({std::string(view.rooted().keyOf(*item)), item->tensor()});
    }
    return tensors;
}

} // namespace tensorgraft
