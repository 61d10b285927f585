#include "core/jobs/settings_sheet.h"

#include "core/base/json.h"
#include "core/engine/rewritten_files.h"
#include "core/jobs/policy.h"
#include "core/model/model.h"

namespace tensorgraft::jobs {
namespace {

Value mapOf(const Metadata &metadata)
{
    Value::Map map;
    for (const auto &[name, text] : metadata)
        map.push_back({name, text});
    return map;
}

} // namespace

SettingsSheets settingsOf(const PlanResult &planned, const Context &context)
{
    const Plan &plan = planned.plan;
    const Checkpoint &described = plan.target ? *plan.target->checkpoint() : *plan.inputs.at(0);
    const std::vector<Component> &components = modelOf(described).folder.components;
    Log log(Policy(planned.request), context, Log::OnProblem::Continue);
    FileTexts texts;
    Diagnostics diagnostics;
    rewriteFiles(plan, texts, diagnostics, log.context());
    log.add(diagnostics);

    SettingsSheets result{{log.diagnostics()}};
    // A component that is the root is the whole of the output.
    const std::string root = (plan.target ? *plan.target : plan.source).wholeKey("");
    const std::string base = std::ranges::count(components, root, &Component::prefix) > 0 ? root : "";
    for (const Component &component : components) {
        if (!component.prefix.starts_with(base) || !component.config.isMap() ||
            component.config.asMap().empty())
            continue;
        const std::string file = component.prefix + component.configName;
        const auto text = std::ranges::find(texts, file, &FileTexts::value_type::first);
        result.sheets.push_back({file, component.prefix.substr(base.size()), component.config,
                                 text == texts.end() ? component.config : parseJson(text->second)});
    }
    result.sheets.push_back({{}, {}, mapOf(described.contents().metadata), mapOf(plan.output.metadata)});
    return result;
}

} // namespace tensorgraft::jobs
