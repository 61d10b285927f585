// Measures how long proving keeps the window's thread from its events, with 100,000 tensors a side. No model
// runs: the verdicts and the layers' errors are made up. All that follows from them, and Repair, is real.

#include "tests/widgets/event_timing.h"
#include "widgets/prove/prover.h"

#include <QScrollBar>

#include <cmath>
#include <random>
#include <thread>

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

constexpr int patienceMs = 600'000;

/// Each of the two arguments is the ops of one of an expert's weights.
std::string recipeWith(const std::string &second, const std::string &third)
{
    const auto rule = [](const std::string &leaf, const std::string &ops) {
        return "  - {from: blocks.<i>.moe.<j>." + leaf + ", to: layers.<i>.experts.<j>." + leaf + ", ops: [" +
               ops + "]}\n";
    };
    return "tensorgraft: 1\nrules:\n" + rule("w1", "") + rule("w2", second) + rule("w3", third) +
           rule("w4", "");
}

/// Tells ten times a second how far it is, as the search does.
void pretendToSearch(const jobs::ReviewRequest &request, const Context &context)
{
    constexpr std::size_t steps = 20;
    const std::vector<PlannedTensor> &tensors = request.plan->plan.tensors;
    LinkVerdicts soFar;
    for (std::size_t step = 1; step <= steps; ++step) {
        context.throwIfStopped();
        while (soFar.size() < tensors.size() * step / steps)
            soFar.emplace(tensors[soFar.size()].key, LinkVerdict{Verdict::Agreeing});
        request.onVerdicts({request.plan, soFar});
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
}

/// Each tensor is a layer, and each `w3` must be negated.
jobs::ReviewOutcome pretendToReview(const jobs::ReviewRequest &request, const Context &context)
{
    pretendToSearch(request, context);
    jobs::ReviewOutcome outcome;
    outcome.judgement.plan = request.plan;
    Review &review = outcome.review;
    review.found = parseRecipe(recipeWith("", "negate"));
    review.report.inputs = 3;
    review.report.proved = std::ssize(request.plan->plan.tensors);
    const TensorPtr activation = counting({64, 64});
    // NOLINTNEXTLINE(cert-msc32-c,cert-msc51-cpp): each run draws the same plot.
    std::mt19937 random(0);
    std::uniform_real_distribution<double> powers(-3, 0);
    for (const PlannedTensor &planned : request.plan->plan.tensors) {
        const bool isWrong = planned.key.ends_with("w3") && !planned.expression.ends_with("negate");
        outcome.judgement.links[planned.key] =
            isWrong ? LinkVerdict{Verdict::Refuted, "the models agree when it passes through negate"}
                    : LinkVerdict{Verdict::Proved};
        if (isWrong)
            review.refuted.push_back(planned.key);
        if (isWrong && !review.divergence)
            review.divergence = review.layers.size();
        const double error = std::pow(10, powers(random) - (review.divergence ? 0 : 5));
        review.layers.push_back({planned.key,
                                 {planned.key},
                                 static_cast<int>(review.layers.size()),
                                 error,
                                 activation,
                                 activation});
    }
    review.suspects = review.refuted;
    return outcome;
}

} // namespace

int main(int argc, char **argv)
{
    TimedApplication application(argc, argv);
    const std::vector<std::string> leaves{".w1", ".w2", ".w3", ".w4"};
    Workbench bench(mixtureOfExperts("blocks.", ".moe.", leaves),
                    mixtureOfExperts("layers.", ".experts.", leaves));
    bench.setRecipe(recipeWith("", ""));
    Prover &prover = *bench.window.findChild<Prover *>();
    prover.setReviewer(pretendToReview);
    bench.trigger("Code, Python and Inputs…");
    QTest::qWait(300);
    bench.typeInto("Source's code", "a.pt2");
    bench.typeInto("Target's code", "b.pt2");

    bool holds = true;
    ActionTimer measure(application, bench);
    // Does something as one event, and waits until that many links have the verdict.
    const auto until = [&](Verdict verdict, int total, const std::function<void()> &action) {
        return [&, verdict, total, action] {
            application.time(action);
            const auto isShown = [&] {
                const LinkEvidencePtr &evidence = prover.evidence();
                return !bench.document.isBusy() && evidence &&
                       evidence->mapping == bench.document.mapping() && evidence->total(verdict) == total;
            };
            holds = QTest::qWaitFor(isShown, patienceMs) && holds;
        };
    };
    // Finding a widget is the benchmark's work, and is not timed.
    const auto click = [&](const QString &name) {
        return [widget = bench.find(name)] { QTest::mouseClick(widget, Qt::LeftButton); };
    };
    const auto trigger = [&](const QString &text) {
        return [action = bench.action(text)] { action->trigger(); };
    };
    const auto refuting = [&](const std::function<void()> &action) {
        return until(Verdict::Refuted, 25'000, action);
    };

    measure("prove, with live news", refuting(click("Run the Models")));
    measure("first divergence", refuting(click("Show First Divergence")));
    measure("click the plot", refuting(click("Error against depth")));
    measure("unfold layers", refuting(trigger("Fold Identical Layers")));
    measure("expand groups", refuting(trigger("Expand Groups")));
    measure("divergence, unfolded", refuting(click("Show First Divergence")));
    measure("scroll the badges", [&] {
        QScrollBar *bar = bench.view(Side::Target).verticalScrollBar();
        for (int step = 0; step <= 50; ++step) {
            application.time([&] { bar->setValue(bar->maximum() * step / 50); });
            QTest::qWait(1);
        }
    });
    measure("edit 25,000 links",
            until(Verdict::Guessed, 25'000, [&] { bench.document.typeText(recipeWith("negate", "")); }));
    measure("undo", until(Verdict::Proved, 75'000, trigger("Undo Typing")));
    measure("repair, prove again", until(Verdict::Proved, 100'000, click("Repair")));
    measure("edit the config", until(Verdict::Guessed, 100'000, [&] {
                bench.document.typeText(bench.document.text() + "output: {config: {hidden_act: relu}}\n");
            }));
    return holds && measure.isWithinBudget() ? 0 : 1;
}
