#pragma once

#include "core/base/context.h"
#include "core/tensor/kept_diagnostics.h"
#include "core/tensor/recent.h"

#include <array>
#include <optional>

namespace tensorgraft {

/// What all reads of a tensor need: made by the first, and kept while it is among those used last. `Result`
/// has `bytes()`. Thread-safe.
template <typename Result>
class KeptResult {
public:
    KeptResult() = default;
    KeptResult(const KeptResult &) = delete;
    KeptResult &operator=(const KeptResult &) = delete;
    ~KeptResult()
    {
        for (const std::weak_ptr<Slot> &slot : m_byIsCpu)
            recent().forget(slot.lock());
    }

    template <typename Make>
    std::shared_ptr<const Result> get(const Context &context, const Make &make) const
    {
        const std::scoped_lock lock(m_making);
        // What a GPU made must not answer for the CPU, whose last bits may differ.
        std::weak_ptr<Slot> &known = m_byIsCpu.at(context.device == "cpu" ? 1 : 0);
        std::shared_ptr<Slot> slot = known.lock();
        if (!slot) {
            slot = std::make_shared<Slot>();
            slot->result.emplace(make(slot->diagnostics.listening(context)));
            known = slot;
        }
        recent().use(slot, slot->result->bytes());
        slot->diagnostics.tell(context);
        return {slot, &*slot->result};
    }

private:
    struct Slot {
        std::optional<Result> result;
        KeptDiagnostics diagnostics;
    };

    static Recent &recent()
    {
        // Never destroyed: tensors in static storage may outlive any other static.
        static auto *const instance = new Recent(16 << 20, 3);
        return *instance;
    }

    mutable std::mutex m_making;
    mutable std::array<std::weak_ptr<Slot>, 2> m_byIsCpu;
};

} // namespace tensorgraft
