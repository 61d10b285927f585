// Measures how soon drops of many kinds are answered, between mixtures of experts with 100,000 tensors.

#include "core/tensor/cast.h"
#include "tests/widgets/event_timing.h"

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

constexpr double answerBudgetMs = 500;

using Keys = std::vector<std::string>;

struct Layout {
    std::string layer = "layers.";
    std::string expert = ".experts.";
    NamedTensors leaves = {{".gate_proj.weight", counting({4, 8})},
                           {".down_proj.weight", counting({8, 4})},
                           {".up_proj.weight", counting({4, 8})}};
    NamedTensors attention = {{".attention.qkv.weight", counting({24, 8})}};
    int firstLayer = 0;
    bool isFloat8 = false;
};

Layout sourceLayout()
{
    return {"blocks.",
            ".moe.",
            {{".w1.weight", counting({4, 8})},
             {".w2.weight", counting({8, 4})},
             {".w3.weight", counting({4, 8})}},
            {{".attn.q.weight", counting({8, 8})},
             {".attn.k.weight", counting({8, 8})},
             {".attn.v.weight", counting({8, 8})}}};
}

/// The first three layers are dense, and the others pruned to different numbers of experts.
void writeModel(const QString &path, const Layout &layout)
{
    NamedTensors tensors;
    const auto add = [&](const std::string &group, const NamedTensors &leaves, bool isFloat8) {
        for (const auto &[leaf, like] : leaves) {
            tensors.emplace_back(
                group + leaf, cast(counting(like->shape()), isFloat8 ? DType::Float8E4M3FN : DType::Float32));
            if (isFloat8)
                tensors.emplace_back(group + leaf + "_scale", floats({}, {1}));
        }
    };
    for (int at = 0; at < 100; ++at) {
        const std::string layer = layout.layer + std::to_string(layout.firstLayer + at);
        add(layer, layout.attention, false);
        if (at < 3)
            add(layer + ".mlp", layout.leaves, false);
        const int experts = at < 3 ? 0 : (310 + at * 37 % 68) / (layout.isFloat8 ? 2 : 1);
        for (int expert = 0; expert < experts; ++expert)
            add(layer + layout.expert + std::to_string(expert), layout.leaves, layout.isFloat8);
    }
    writeCheckpoint(path, checkpointOf(tensors));
}

class Drops {
public:
    explicit Drops(TimedApplication &application) : m_measure(application, m_bench)
    {
        // The line below the trees tells the outcome as the recipe changes, or asks as the work ends.
        const auto note = [this] { m_answerMs = m_answerMs.value_or(m_clock.elapsed()); };
        QObject::connect(&m_bench.document, &Document::textChanged, &m_bench.window, note);
        QObject::connect(&m_bench.document, &Document::busyChanged, &m_bench.window, [note](bool isBusy) {
            if (!isBusy)
                note();
        });
    }

    void open(Side side, const Layout &layout)
    {
        const QString path = m_bench.path(QString("%1.safetensors").arg(++m_files));
        writeModel(path, layout);
        m_bench.document.newRecipe();
        m_bench.document.open(side, path);
        m_bench.settle();
    }

    void drop(const char *name, const Keys &from, const std::string &to, const char *answer)
    {
        m_measure(name, [&] {
            m_answerMs.reset();
            m_clock.start();
            m_bench.drop(Side::Source, from, Side::Target, to);
        });
        const QString said = m_bench.textOf("Link status");
        std::printf("    answered in %lld ms: %s\n", m_answerMs.value_or(-1), qPrintable(said));
        m_holds = m_holds && m_answerMs && *m_answerMs <= answerBudgetMs && said.contains(answer);
    }

    void click(const char *name, const QString &button)
    {
        m_measure(name, [&] { m_bench.click(button); });
    }

    void startAgain()
    {
        m_bench.document.newRecipe();
        m_bench.settle();
    }

    bool holds() const { return m_holds && m_measure.isWithinBudget(); }

private:
    QElapsedTimer m_clock;
    std::optional<qint64> m_answerMs;
    Workbench m_bench;
    ActionTimer m_measure;
    int m_files = 0;
    bool m_holds = true;
};

} // namespace

int main(int argc, char **argv)
{
    TimedApplication application(argc, argv);
    Drops drops(application);
    const std::string expert = "blocks.3.moe.0";
    const Keys attention = {"blocks.3.attn.q.weight", "blocks.3.attn.k.weight", "blocks.3.attn.v.weight"};

    drops.open(Side::Source, sourceLayout());
    drops.open(Side::Target, {});
    drops.drop("an expert", {expert}, "layers.3.experts.0", "100155 tensors");
    drops.drop("then the attention", attention, "layers.3.attention.qkv.weight", "in 100 layers");
    drops.drop("onto a linked key", {expert + ".w3.weight"}, "layers.3.experts.0.gate_proj.weight",
               "already fills");
    drops.click("replace that link", "Replace");
    drops.startAgain();
    drops.drop("a block", {"blocks.3"}, "layers.3", "in 100 layers");
    drops.startAgain();
    drops.drop("all blocks", {"blocks"}, "layers", "fused from 3");

    drops.open(Side::Target, {.firstLayer = 1});
    drops.drop("with an offset", {expert}, "layers.4.experts.0", "100155 tensors");
    drops.open(Side::Target, {.leaves = {{".gate_up_proj.weight", counting({8, 8})},
                                         {".down_proj.weight", counting({8, 4})}}});
    drops.drop("fusing", {expert + ".w1.weight", expert + ".w3.weight"},
               "layers.3.experts.0.gate_up_proj.weight", "fused from 2");
    drops.open(Side::Target, {"layers_",
                              ".experts_",
                              {{".w1.kernel", counting({8, 4})},
                               {".w2.kernel", counting({4, 8})},
                               {".w3.kernel", counting({8, 4})}}});
    drops.drop("transposing", {expert}, "layers_3.experts_0", "transposed");

    Layout quantised = sourceLayout();
    quantised.isFloat8 = true;
    drops.open(Side::Source, quantised);
    drops.open(Side::Target, {.isFloat8 = true});
    drops.drop("float8 with scales", {expert}, "layers.3.experts.0", "renamed");
    return drops.holds() ? 0 : 1;
}
