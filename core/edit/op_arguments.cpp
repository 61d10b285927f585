#include "core/edit/op_arguments.h"

#include "core/ops/presets.h"

#include <algorithm>

namespace tensorgraft {

OpStep withPresetSettled(OpStep step, std::string_view changed)
{
    const Value *preset = step.arguments.find(presetArgument);
    if (!preset || !preset->isText())
        return step;
    const Value::Map settings = argumentsOfPreset(step.name, preset->asText());
    const bool departs = std::ranges::any_of(settings, [&](const Field &setting) {
        const Value *given = step.arguments.find(setting.name);
        return setting.name == changed && given && *given != setting.value;
    });
    if (changed != presetArgument && !departs)
        return step;
    for (const Field &setting : settings) {
        if (!departs || !step.arguments.find(setting.name))
            step.arguments.set(setting.name, setting.value);
    }
    if (departs) {
        Value::Map arguments = step.arguments.asMap();
        std::erase_if(arguments, [](const Field &field) { return field.name == presetArgument; });
        step.arguments = std::move(arguments);
    }
    return step;
}

} // namespace tensorgraft
