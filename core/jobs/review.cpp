#include "core/jobs/review.h"

#include "core/base/text.h"
#include "core/compute/compute.h"
#include "core/jobs/policy.h"
#include "core/jobs/prove.h"
#include "core/jobs/review_config.h"
#include "core/prove/planned_values.h"
#include "core/recipe/edit_recipe.h"
#include "core/run/export/dependencies.h"
#include "core/run/export/model_name.h"
#include "core/storage/hub_name.h"

#include <algorithm>
#include <filesystem>

namespace tensorgraft::jobs {
namespace {

using Kind = LinkVerdict::Kind;

bool areMadeAlike(const PlannedTensor *a, const PlanResult &aPlan, const PlannedTensor *b,
                  const PlanResult &bPlan)
{
    return a == b || (a && b && makingOf(*a, aPlan.request.recipe) == makingOf(*b, bPlan.request.recipe));
}

/// A model's own weights begin at the top of its file.
ModelWithWeights sideOf(const Rooted &weights, const std::string &code)
{
    return {weights.checkpoint()->path(), code,
            code.empty() && weights.root() == wholeFile ? "" : weights.root()};
}

/// The file of a model's code, or the configs and modules in its folder.
void addCodeFiles(std::vector<FileStamp> &files, const std::string &model)
{
    const auto add = [&](const std::string &path) {
        if (const std::optional<FileStamp> stamp = FileStamp::of(path))
            files.push_back(*stamp);
    };
    const ModelKind kind = isHubPath(model) ? ModelKind::None : kindOfModel(model);
    if (kind == ModelKind::PythonFile || kind == ModelKind::Package)
        add(kind == ModelKind::Package ? model : model.substr(0, model.rfind(':')));
    if (kind != ModelKind::Folder)
        return;
    for (const auto &entry : std::filesystem::directory_iterator(model)) {
        if (entry.path().extension() == ".py" || entry.path().filename() == "config.json")
            add(entry.path());
    }
}

PlanResult planOnSameFiles(const PlanRequest &request, const Judgement &judgement)
{
    PlanResult now = run(request);
    if (!judgement.isOfFilesOf(now))
        throw Error("the files have changed since the proof");
    return now;
}

} // namespace

bool Judgement::isOfFilesOf(const PlanResult &other) const
{
    const PlanRequest &then = plan->request;
    return std::ranges::equal(then.sources, other.request.sources, {}, &PlanSource::checkpoint,
                              &PlanSource::checkpoint) &&
           then.sources[0].prefix == other.request.sources[0].prefix && then.target == other.request.target &&
           plan->plan.source.root() == other.plan.source.root() &&
           plan->plan.target->root() == other.plan.target->root();
}

bool Judgement::covers(const PlanResult &other) const
{
    return isOfFilesOf(other) && describeSameModel(plan->plan, other.plan) &&
           plan->plan.tensors.size() == other.plan.tensors.size() &&
           std::ranges::all_of(other.plan.tensors, [&](const PlannedTensor &planned) {
               return areMadeAlike(&planned, other, plan->plan.find(planned.key), *plan);
           });
}

bool Judgement::coversWholeOutput(const PlanResult &other) const
{
    return covers(other) && haveSameSettings(plan->plan, other.plan);
}

JudgementPtr underConfigOf(const PlanResult &plan, JudgementPtr judgement)
{
    if (!judgement || describeSameModel(judgement->plan->plan, plan.plan))
        return judgement;
    Judgement left = *judgement;
    for (auto &[key, verdict] : left.links) {
        if (verdict.kind == Kind::Proved || verdict.kind == Kind::Agreeing)
            verdict = {Kind::Guessed, "the output's config has been edited since the proof"};
    }
    return std::make_shared<const Judgement>(std::move(left));
}

LinkVerdict verdictOn(const PlannedTensor &planned, const PlanResult &plan, const Judgement *judgement)
{
    LinkVerdict verdict;
    if (judgement && judgement->links.contains(planned.key) && judgement->isOfFilesOf(plan)) {
        verdict = areMadeAlike(&planned, plan, judgement->plan->plan.find(planned.key), *judgement->plan)
                      ? judgement->links.at(planned.key)
                      : LinkVerdict{Kind::Guessed, "it has been edited since the proof"};
    }
    if (verdict.kind == Kind::Guessed && planned.rule >= 0 &&
        !plan.request.recipe.rules[planned.rule].doubt.empty())
        return {Kind::Doubtful, plan.request.recipe.rules[planned.rule].doubt};
    return verdict;
}

bool ReviewOutcome::showsDifference() const
{
    const auto isOfCode = [](const Diagnostic &one) { return one.isProblem() && one.kind == "code"; };
    return !review.refuted.empty() || !review.report.failure.empty() ||
           std::ranges::any_of(diagnostics, isOfCode);
}

void ReviewOutcome::requireFilesUnchanged() const
{
    std::ranges::for_each(files, &FileStamp::requireUnchanged);
    if (dependencies)
        dependencies->requireUnchanged();
}

Repair ReviewOutcome::repaired(const PlanRequest &request) const
{
    const PlanResult now = planOnSameFiles(request, judgement);
    std::vector<std::string> keys = review.refuted;
    keys.insert(keys.end(), review.lacking.begin(), review.lacking.end());
    std::erase_if(keys, [&](const std::string &key) {
        return !areMadeAlike(now.plan.find(key), now, judgement.plan->plan.find(key), *judgement.plan);
    });
    return repairLike(request, review.found, keys);
}

Recipe ReviewOutcome::withoutSettledDoubts(const PlanRequest &request) const
{
    const PlanResult now = planOnSameFiles(request, judgement);
    if (!describeSameModel(judgement.plan->plan, now.plan))
        return request.recipe;
    const auto isDoubtfulDrop = [](const Rule &rule) {
        return rule.kind == Rule::Kind::Drop && !rule.doubt.empty();
    };
    const bool needsNoMore =
        isProved() && judgement.covers(now) && std::ranges::none_of(review.found.rules, isDoubtfulDrop);
    std::map<int, bool> isSettled;
    for (const PlannedTensor &planned : now.plan.tensors) {
        const bool isUndoubted =
            review.undoubted.contains(planned.key) &&
            areMadeAlike(&planned, now, judgement.plan->plan.find(planned.key), *judgement.plan);
        if (planned.rule >= 0)
            isSettled.try_emplace(planned.rule, true).first->second &=
                isUndoubted || verdictOn(planned, now, &judgement).kind == Kind::Proved;
    }
    Recipe recipe = request.recipe;
    for (int index = 0; index < std::ssize(recipe.rules); ++index) {
        if (recipe.rules[index].kind == Rule::Kind::Drop ? needsNoMore : isSettled[index])
            recipe = removeDoubt(recipe, index);
    }
    return recipe;
}

ReviewOutcome run(const ReviewRequest &request, const Context &context)
{
    const PlanRequest &files = request.plan->request;
    const Plan &plan = request.plan->plan;
    if (!plan.target)
        throw Error("a proof needs a target");
    if (files.sources.size() != 1 || !files.sources[0].prefix.empty())
        throw Error("a proof holds the target against one source, and several are open");
    Log log(Policy(files), context, Log::OnProblem::Continue);
    compute::checkDevice(context.device);
    ProveRequest proving{{sideOf(plan.source, request.sourceCode), sideOf(*plan.target, request.targetCode),
                          request.options, request.inputs}};
    ModelWithWeights &target = proving.models.target;
    const std::string student = target.code.empty() ? target.path : target.code;
    StudentConfig config = studentConfigFor(plan, student, log.context());
    target.replacedFiles = std::move(config.replacedFiles);

    ReviewOutcome outcome;
    outcome.unreadConfigs = std::move(config.unread);
    outcome.judgement.plan = request.plan;
    for (const ModelWithWeights &side : {proving.models.source, proving.models.target})
        addCodeFiles(outcome.files, side.code.empty() ? side.path : side.code);
    // The models are opened anew, so they are the plan's only while its files are unchanged.
    std::vector<CheckpointPtr> read{files.sources[0].checkpoint, files.target};
    const ProgramPair pair = openPair(proving.models, read, log.context());
    std::ranges::copy(filesReadFor(read), std::back_inserter(outcome.files));
    std::erase_if(outcome.files, [](const FileStamp &stamp) { return isHubPath(stamp.path); });
    outcome.dependencies = pair.dependencies;
    outcome.requireFilesUnchanged();

    log.add(problemsOfMatching(pair.teacher->weights));
    log.add(problemsOfMatching(pair.student->weights));
    if (!log.hasProblems()) {
        runOnDevice(pair, proving, outcome.device, log.context(), [&](const ProofRequest &proof) {
            tensorgraft::ReviewRequest reviewing{proof, files, plan};
            if (request.onVerdicts)
                reviewing.onVerdicts = [&](LinkVerdicts links) {
                    request.onVerdicts({request.plan, std::move(links)});
                };
            outcome.review = tensorgraft::review(reviewing, log.context());
        });
        outcome.requireFilesUnchanged();
        outcome.judgement.links = std::move(outcome.review.links);
        log.add(diagnosticsOf(outcome.review.report));
        if (!outcome.unreadConfigs.empty())
            log.add({{Diagnostic::Severity::Problem, "unproved",
                      "the target was built by " + student + ", without the recipe's " +
                          listSome(outcome.unreadConfigs) + "; check the written model with Verify"}});
    }
    outcome.diagnostics = log.diagnostics();
    return outcome;
}

} // namespace tensorgraft::jobs
