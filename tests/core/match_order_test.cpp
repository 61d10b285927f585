#include "tests/core/match_models.h"
#include "tests/support/check.h"

#include <fmt/core.h>

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

Rooted modelOf(const Names &entries, int layers, bool isSorted)
{
    NamedTensors tensors = tensorsOf(entries, layers);
    if (isSorted)
        std::ranges::sort(tensors, {}, &NamedTensors::value_type::first);
    return Rooted(checkpointOf(tensors), {std::string(wholeFile)});
}

/// A norm of each name in every block.
Names norms(const std::string &block, const std::string &names)
{
    Names entries = {block + "fc+ 12 8"};
    for (const std::string &name : splitText(names, ' '))
        entries.push_back(block + name + "+ 8");
    return entries;
}

/// A convolution of each width, under the names that `pattern` gives to 0, 1, ….
Names stages(const std::string &pattern, const std::vector<int> &widths)
{
    Names entries;
    for (const int width : widths)
        entries.push_back(fmt::format(fmt::runtime(pattern), entries.size(), width));
    return entries;
}

Names operator+(Names a, const Names &b)
{
    a.insert(a.end(), b.begin(), b.end());
    return a;
}

} // namespace

class MatchOrderTest : public QObject {
    Q_OBJECT

private slots:
    void pairs_data()
    {
        QTest::addColumn<Names>("one");
        QTest::addColumn<Names>("other");
        QTest::addColumn<int>("layers");
        // The confidence, and a layer of each model.
        QTest::addColumn<Names>("expected");
        const auto row = [](const char *name, const Names &one, const Names &other, int layers,
                            const std::string &expected) {
            QTest::newRow(name) << one << other << layers << splitText(expected, ' ');
        };
        const Names lists = {"ffns.#.fc+ 12 8", "norm_layers_1.#+ 8", "norm_layers_2.#+ 8"};
        row("lists against blocks", lists, norms("l.#.", "norm1 norm2"), 11,
            "sure norm_layers_1.10 l.10.norm1");
        row("as many lists as layers", lists, norms("l.#.", "norm1 norm2"), 2,
            "sure norm_layers_1.1 l.1.norm1");
        row("lists against words", lists, norms("l.#.", "layer_norm final_layer_norm"), 2,
            "sure norm_layers_2.0 l.0.final_layer_norm");
        row("lists on both sides", lists, {"mlp.#.fc+ 12 8", "ln1.#+ 8", "ln2.#+ 8"}, 2,
            "sure norm_layers_1.1 ln1.1");
        row("lists that words name", lists, {"mlp.#.fc+ 12 8", "pre_norms.#+ 8", "post_norms.#+ 8"}, 2,
            "sure norm_layers_1.1 pre_norms.1");
        row("lists within one segment", {"ffn_#.fc+ 12 8", "norm1_#+ 8", "norm2_#+ 8"},
            norms("l.#.", "ln1 ln2"), 3, "sure norm2_0 l.0.ln2");
        const Names convs = {"convs1.#+ 8 8 3", "convs2.#+ 8 8 3"};
        const Names blocks = {"layers.#.conv1+ 8 8 3", "layers.#.conv2+ 8 8 3"};
        row("numbered lists alone", convs, blocks, 3, "sure convs2.0 layers.0.conv2");
        row("a square of them", convs, blocks, 2, "doubtful convs2.0 layers.0.conv2");
        row("a list between two", norms("l.#.", "norm1 norm2 norm3"), lists + Names{"norm_layers_15.#+ 8"}, 4,
            "doubtful l.1.norm1 norm_layers_1.1");
        row("stages are no lists", {"layer1.#.fc+ 8 8", "layer2.#.fc+ 8 8", "heads.#+ 5 8"},
            {"stages.0.blocks.#.fc+ 8 8", "stages.1.blocks.#.fc+ 8 8", "heads.#+ 5 8"}, 2,
            "sure layer2.0.fc stages.1.blocks.0.fc");

        const std::string conv = "{0}+ {1} {1} 3 3";
        const std::vector rising = {4, 8, 16, 16};
        const std::vector falling = {16, 16, 8, 4};
        row("reversed stages", stages("up." + conv, rising), stages("up_blocks." + conv, falling), 1,
            "sure up.3 up_blocks.0");
        row("a reversed decoder that mirrors its encoder",
            stages("encoder." + conv, rising) + stages("decoder." + conv, falling),
            stages("enc." + conv, rising) + stages("dec." + conv, rising), 1, "sure decoder.0 dec.3");
        row("a mirrored decoder that is not reversed",
            stages("encoder." + conv, rising) + stages("decoder." + conv, falling),
            stages("enc." + conv, rising) + stages("dec." + conv, falling), 1, "sure decoder.0 dec.0");
        const std::vector equal = {6, 6, 6, 6};
        row("equal levels beside reversed ones", stages("a." + conv, rising) + stages("b." + conv, equal),
            stages("x." + conv, falling) + stages("y." + conv, equal), 1, "doubtful b.0 y.3");
        row("equal levels of a pyramid", stages("refinenet" + conv, equal),
            stages("fusion_stage.layers." + conv, equal), 1, "doubtful refinenet0 fusion_stage.layers.0");
        row("equal levels under one name", stages("fpn.convs." + conv, equal),
            stages("net.fpn.convs." + conv, equal), 1, "sure fpn.convs.0 net.fpn.convs.0");
        row("a layer between stages may belong to either",
            stages("stages." + conv, equal) + Names{"stages.0.down+ 6 6 2 2"},
            stages("layers." + conv, equal) + Names{"layers.3.down+ 6 6 2 2"}, 1, "sure stages.0 layers.0");

        const Names numbered = norms("l.#.", "norm1 norm2");
        row("joined words", norms("b.#.", "prenorm postnorm"), numbered, 3, "sure b.0.prenorm l.0.norm1");
        row("in and out", norms("", "norm_in norm_out"), norms("", "ln_pre ln_post"), 1,
            "sure norm_out ln_post");
        row("around an unknown sublayer", norms("b.#.", "pre_mixer_norm post_mixer_norm"), numbered, 3,
            "sure b.0.pre_mixer_norm l.0.norm1");
        row("words outside the block", norms("attention_blocks.#.", "post_attn_norm post_mlp_norm"), numbered,
            3, "sure attention_blocks.0.post_attn_norm l.0.norm1");
        row("an unknown sublayer has no place",
            norms("b.#.", "pre_attn_norm post_attn_norm pre_mix_norm post_mix_norm"),
            norms("l.#.", "norm1 norm2 norm3 norm4"), 3, "doubtful b.0.pre_attn_norm l.0.norm1");
        row("one name for two places",
            norms("l.#.", "input_norm post_attention_norm pre_mlp_norm post_mlp_norm"),
            norms("l.#.", "input_norm third_norm post_attention_norm fourth_norm"), 3,
            "doubtful l.0.post_attention_norm l.0.post_attention_norm");
        row("projections", {"pre_proj+ 8 8", "post_proj+ 8 8"}, {"input_linear+ 8 8", "final_linear+ 8 8"}, 1,
            "sure post_proj final_linear");
    }

    void pairs()
    {
        QFETCH(Names, one);
        QFETCH(Names, other);
        QFETCH(int, layers);
        QFETCH(Names, expected);
        for (const bool isSorted : {false, true}) {
            const Rooted a = modelOf(one, layers, isSorted);
            const Rooted b = modelOf(other, layers, isSorted);
            QCOMPARE(originOf(match(a, b), expected[2] + ".bias"), expected[0] + " " + expected[1] + ".bias");
            QCOMPARE(originOf(match(b, a), expected[1] + ".bias"), expected[0] + " " + expected[2] + ".bias");
        }
    }

    void theOtherDirectionIsAnAlternative()
    {
        const MatchResult result =
            match(model({"fpn.inner.#+ 6 6 3 3"}), model({"lateral_convs.#+ 6 6 3 3"}));
        const FoundLink &link = result.suggestions.at(0).links.at(0);
        const Doubt &doubt = link.method->doubts.at(0);
        QCOMPARE(link.to, "lateral_convs.0.weight");
        QCOMPARE(doubt.kind, Doubt::Kind::LayerOrder);
        QCOMPARE(doubt.alternatives.at(0).from, Names{"fpn.inner.2.weight"});
    }

    void aNormsPlaceInTheFileIsNoProof()
    {
        const auto net = [](const std::string &first, const std::string &second) {
            return model({"wide+ 8 3 3 3", first + "+ 8", first + ".running_mean 8", "deep+ 8 8 3 3",
                          second + "+ 8", second + ".running_mean 8"});
        };
        QCOMPARE(originOf(match(net("alpha", "omega"), net("one", "another")), "one.bias"),
                 "doubtful alpha.bias");
    }
};

QTEST_APPLESS_MAIN(MatchOrderTest)
#include "match_order_test.moc"
