#pragma once

#include "core/base/context.h"

#include <mutex>

namespace tensorgraft {

/// What was found while making values that are kept. Each later reader must hear it too: the first may have
/// been a preview, and the next the conversion.
class KeptDiagnostics {
public:
    /// `context`, but telling this instead. It may be used on several threads.
    Context listening(const Context &context)
    {
        return {
            .stop = context.stop, .device = context.device, .onDiagnostic = [this](const Diagnostic &told) {
                const std::scoped_lock lock(m_mutex);
                if (std::ranges::count(m_told, told.message, &Diagnostic::message) == 0)
                    m_told.push_back(told);
            }};
    }

    /// Once the values are made.
    void tell(const Context &context) const
    {
        for (const Diagnostic &told : m_told)
            context.tell(told);
    }

private:
    std::mutex m_mutex;
    Diagnostics m_told;
};

} // namespace tensorgraft
