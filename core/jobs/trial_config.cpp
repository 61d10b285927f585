#include "core/jobs/trial_config.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/engine/conversion.h"
#include "core/formats/open/libraries.h"
#include "core/model/config/known.h"
#include "core/model/encodings/scheme.h"
#include "core/plan/diagnostics.h"
#include "core/run/export/library_folder.h"
#include "core/run/export/model_name.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

namespace tensorgraft::jobs {
namespace {

Value configAt(const std::string &path)
{
    return parseJson(readSmallFile(path, maxConfigBytes));
}

/// Adds the paths in which `own` differs from what is written, unless the conversion sets them or starts from
/// its value.
void addOtherFields(const Value &own, const Value &original, const Value &written, const std::string &section,
                    const Value::Map &patch, TrialConfig::OtherFields &paths)
{
    std::set<std::string> names;
    for (const Value *map : {&own, &written}) {
        for (const Field &field : map->asMap())
            names.insert(field.name);
    }
    for (const std::string &name : names) {
        if (config::matchesOneOf(config::known("incidental_fields").asList(), name))
            continue;
        const Value &mine = encodings::fieldOf(own, name);
        const Value &before = encodings::fieldOf(original, name);
        const Value &after = encodings::fieldOf(written, name);
        if (mine.isMap() && after.isMap())
            addOtherFields(mine, before, after, section + name + '.', patch, paths);
        else if (mine != after && (before == after || mine != before) &&
                 std::ranges::count(patch, section + name, &Field::name) == 0)
            (own.find(name) && written.find(name) ? paths.stated : paths.oneSided).push_back(section + name);
    }
}

} // namespace

TrialConfig::TrialConfig(const ModelSpec &student, const Log &log) : m_log(log), m_student(student.script)
{
    if (!student.plan ||
        (student.plan->recipe.output.config.empty() && student.plan->recipe.output.files.empty()))
        return;
    m_isFolder = kindOfModel(m_student) == ModelKind::Folder;
    m_needsTarget = true;
    try {
        const Plan plan = makePlan(*student.plan, {log.context().stop});
        m_config.unread = configsWrittenBy(plan);
        if (m_isFolder &&
            (changesConfig(plan) || std::ranges::count(plan.diagnostics, "file", &Diagnostic::kind) > 0))
            takeFromConversion(plan);
    } catch (const Error &error) {
        // A request may make sense only with the student for its target. If not, loading says so.
        m_obstacle = error.what();
    }
}

void TrialConfig::takeFromConversion(const Plan &plan)
{
    const Context quiet{m_log.context().stop};
    const Conversion conversion = prepareConversion(plan, {"output/"}, quiet);
    const auto stop = std::ranges::find_if(conversion.diagnostics, [&](const Diagnostic &one) {
        return isFatal(one) || (one.kind == "config" && m_log.policy().judged(one).isProblem());
    });
    if (stop != conversion.diagnostics.end()) {
        m_obstacle = stop->message;
        return;
    }
    const std::string library = LibraryFolder(m_student, quiet).library();
    const FolderLayout layout = folderLayoutOf(plan, *conversion.output);
    const auto top = std::ranges::find(layout.components, std::string(), &Component::prefix);
    if (top == layout.components.end() || top->library != library) {
        m_obstacle = "it writes no config of " + library;
        return;
    }
    // A config that is only copied need not be the student's either.
    std::map<std::string, std::string> texts = conversion.folder.texts;
    for (const FolderFile &file : conversion.folder.files) {
        if (file.path == top->configName && file.isInOutput() && !texts.contains(file.path))
            texts[file.path] = readSmallFile(file.from, maxConfigBytes);
    }
    // One that the recipe writes whole makes its own model.
    if (std::ranges::count(plan.output.files, top->configName, &Field::name) == 0 &&
        texts.contains(top->configName))
        addOtherFields(configAt(std::filesystem::path(m_student) / top->configName),
                       configAt(layout.checkpoint->folder()->resolve(layout.base + top->configName)),
                       parseJson(texts.at(top->configName)), "", plan.output.config, m_otherFields);
    m_config = studentConfigFrom(plan, texts);
    m_needsTarget = false;
    // The output does not say which of its tensors are parts of one weight.
    if (plan.composites.empty())
        m_weights = conversion.output;
}

void TrialConfig::applyTo(ModelSpec &student) const
{
    student.replacedFiles = m_config.replacedFiles;
    // What a model file keeps is in the student's own files.
    student.replacedWeights = student.keep.empty() ? m_weights : nullptr;
}

bool TrialConfig::takeStudentAsTarget(const ModelSpec &student, const Plan *loaded)
{
    if (!m_needsTarget || !loaded)
        return false;
    if (m_isFolder)
        m_config = studentConfigFor(
            {.source = loaded->source, .target = student.program->weights, .output = loaded->output},
            m_student, m_log.context());
    else if (m_config.unread.empty())
        m_config.unread = configsWrittenBy(*loaded);
    return !m_config.replacedFiles.empty();
}

Diagnostics TrialConfig::diagnostics() const
{
    using Severity = Diagnostic::Severity;
    Diagnostics all;
    std::vector<std::string> replaced;
    for (const Field &file : m_config.replacedFiles)
        replaced.push_back(file.name);
    if (m_isFolder && !m_obstacle.empty())
        all.push_back({Severity::Note, "config",
                       fmt::format("the student's config is that of a conversion with --target {}, since one "
                                   "with these options gives it none: {}",
                                   m_student, m_obstacle)});
    else if (!replaced.empty())
        all.push_back({Severity::Note, "config",
                       fmt::format("the student is built with {} as the conversion writes {}",
                                   listSome(replaced), replaced.size() == 1 ? "it" : "them")});

    if (!m_otherFields.stated.empty())
        all.push_back(
            {Severity::Problem, "config",
             fmt::format("{0} is another model than the conversion writes, since their configs differ "
                         "in {1}; to convert into it, add --target {0}",
                         m_student, listSome(m_otherFields.stated))});
    if (!m_otherFields.oneSided.empty())
        all.push_back(
            {Severity::Note, "config",
             fmt::format(
                 "the result is not for the config of {}: of that and the conversion's, only one states {}",
                 m_student, listSome(m_otherFields.oneSided))});

    std::vector<std::string> code;
    std::vector<std::string> others;
    for (const std::string &name : m_config.unread)
        (m_isFolder && lowerCase(name).ends_with(".py") ? code : others).push_back(name);
    if (!code.empty())
        all.push_back(
            {Severity::Problem, "config",
             fmt::format("the recipe changes the folder's code ({}), and a recipe's code never runs; "
                         "convert first, and give the output as --student",
                         listSome(code))});
    if (!others.empty())
        all.push_back(
            {Severity::Note, "unread",
             fmt::format("the result holds for these weights in {}, which does not read the recipe's {}",
                         m_student, listSome(others))});
    return all;
}

} // namespace tensorgraft::jobs
