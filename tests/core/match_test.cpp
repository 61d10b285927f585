#include "core/base/installation.h"
#include "core/base/text.h"
#include "core/formats/format.h"
#include "core/match/link.h"
#include "core/match/match.h"
#include "core/recipe/format_recipe.h"
#include "tests/core/match_models.h"
#include "tests/support/check.h"

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

std::string textOf(const std::vector<Rule> &rules)
{
    return formatRecipe({.rules = rules});
}

const Names fusedBlocks = {"pos_embed 1 17 8",
                           "patch_embed.proj+ 8 3 2 2",
                           "blocks.#.norm1+ 8",
                           "blocks.#.attn.qkv+ 24 8",
                           "blocks.#.attn.proj+ 8 8",
                           "blocks.#.norm2+ 8",
                           "blocks.#.mlp.fc1+ 32 8",
                           "blocks.#.mlp.fc2+ 8 32",
                           "norm+ 8",
                           "head+ 10 8"};

const Names separateBlocks = {"embeddings.position_embeddings 1 17 8",
                              "embeddings.patch.projection+ 8 3 2 2",
                              "layer.#.attention.key+ 8 8",
                              "layer.#.attention.output.dense+ 8 8",
                              "layer.#.attention.query+ 8 8",
                              "layer.#.attention.value+ 8 8",
                              "layer.#.intermediate.dense+ 32 8",
                              "layer.#.layernorm_after+ 8",
                              "layer.#.layernorm_before+ 8",
                              "layer.#.output.dense+ 8 32",
                              "layernorm+ 8",
                              "classifier+ 10 8"};

Names replaced(Names entries, const std::string &old, const std::string &text)
{
    for (std::string &entry : entries) {
        for (std::size_t at = 0; (at = entry.find(old, at)) != entry.npos; at += text.size())
            entry.replace(at, old.size(), text);
    }
    return entries;
}

/// Empty when the alternative, planned by itself, makes tensors of the target's shapes.
std::string faultOf(const Alternative &other, const Rule &rule, const Rooted &source, const Rooted &target)
{
    Recipe recipe{.rules = {other.appliedTo(rule)}, .unmatched = Recipe::Unmatched::Drop};
    if (!other.headSizes.empty())
        recipe.params = {{Alternative::headSizeParam, other.headSizes.front()}};
    const std::string text = formatRecipe(recipe);
    const Plan plan = planOf(text, source, target.checkpoint());
    for (const Diagnostic &diagnostic : plan.diagnostics) {
        if (diagnostic.isProblem() && diagnostic.kind != "unfilled")
            return diagnostic.message + "\n" + text;
    }
    return plan.tensors.empty() || other.describe(rule).empty() ? "it changes nothing\n" + text : "";
}

} // namespace

class MatchTest : public QObject {
    Q_OBJECT

private slots:
    void links_data()
    {
        QTest::addColumn<Names>("source");
        QTest::addColumn<Names>("target");
        // A target key and its origin; then text that the recipe must hold.
        QTest::addColumn<Names>("expected");
        const auto row = [](const char *name, const Names &source, const Names &target,
                            const Names &expected) { QTest::newRow(name) << source << target << expected; };
        row("split", fusedBlocks, separateBlocks,
            {"layer.2.attention.key.bias", "sure blocks.2.attn.qkv.bias",
             "to: [layer.<i>.attention.query.<p>, layer.<i>.attention.key.<p>, "
             "layer.<i>.attention.value.<p>]"});
        row("fusion", separateBlocks, fusedBlocks,
            {"blocks.1.attn.qkv.bias",
             "sure layer.1.attention.query.bias + layer.1.attention.key.bias + layer.1.attention.value.bias",
             "concat"});
        row("norms by their words", fusedBlocks, separateBlocks,
            {"layer.1.layernorm_after.weight", "sure blocks.1.norm2.weight", "from: blocks.<i>.norm2.<p>"});
        row("a norm after attention is the second", {"h.#.attention_norm.weight 8", "h.#.ffn_norm.weight 8"},
            {"l.#.post_attention_layernorm.weight 8", "l.#.input_layernorm.weight 8"},
            {"l.0.post_attention_layernorm.weight", "sure h.0.ffn_norm.weight", "rules"});
        row("grouped queries", {"l.#.attn.qkv_proj.weight 16 8"},
            {"l.#.attn.k_proj.weight 4 8", "l.#.attn.q_proj.weight 8 8", "l.#.attn.v_proj.weight 4 8"},
            {"l.0.attn.v_proj.weight", "sure l.0.attn.qkv_proj.weight", "sizes: [8, 4, 4]"});
        row("a part that is fused itself", {"l.#.attn.q+ 8 8", "l.#.attn.kv+ 16 8"}, {"l.#.attn.qkv+ 24 8"},
            {"l.0.attn.qkv.bias", "sure l.0.attn.q.bias + l.0.attn.kv.bias", "sizes: [8, 16]"});
        row("a norm in an unknown place", {"l.#.attention.output.LayerNorm+ 8", "l.#.output.LayerNorm+ 8"},
            {"l.#.attention.tail.LayerNorm+ 8", "l.#.tail.LayerNorm+ 8"},
            {"l.0.tail.LayerNorm.bias", "sure l.0.output.LayerNorm.bias", "rules"});
        row("a version is no value", {"b.#.attn.q+ 8 8", "b.#.attn.kv+ 16 8", "b.#.attn.proj+ 8 8"},
            {"net_v2.b.#.attn.key+ 8 8", "net_v2.b.#.attn.proj+ 8 8", "net_v2.b.#.attn.query+ 8 8",
             "net_v2.b.#.attn.value+ 8 8"},
            {"net_v2.b.1.attn.value.bias", "sure b.1.attn.kv.bias", "from: b.<i>.attn.kv.<p>"});
        row("what a doubtful link leaves over", {"b.#.q+ 8 8", "b.#.pair+ 16 8"},
            {"b.#.query+ 8 8", "b.#.key+ 8 8", "b.#.other.proj+ 8 8"},
            {"b.1.other.proj.bias", "doubtful b.1.q.bias", "could as well go to b.#.query"});
        row("a stated order of parts", {"l.#.mlp.gate.weight 12 8", "l.#.mlp.up.weight 12 8"},
            {"l.#.mlp.up_gate.weight 24 8"},
            {"l.0.mlp.up_gate.weight", "sure l.0.mlp.up.weight + l.0.mlp.gate.weight", "concat"});
        row("an unstated order of parts", {"l.#.mlp.gate.weight 12 8", "l.#.mlp.up.weight 12 8"},
            {"l.#.mlp.fc1.weight 24 8"},
            {"l.0.mlp.fc1.weight", "doubtful l.0.mlp.gate.weight + l.0.mlp.up.weight",
             "in which order the parts"});
        row("a square matrix follows its siblings",
            {"h.#.attn.c_proj.weight 8 8", "h.#.mlp.c_fc.weight 8 32"},
            {"l.#.attn.out.weight 8 8", "l.#.mlp.up.weight 32 8"},
            {"l.0.attn.out.weight", "sure h.0.attn.c_proj.weight",
             "l.<i>.attn.out.weight\n    ops:\n      - permute: [1, 0]"});
        row("a square matrix follows the convention", {"b_#/out/kernel 8 8"}, {"b.#.out.weight 8 8"},
            {"b.1.out.weight", "sure b_1/out/kernel", "permute: [1, 0]"});
        row("a square matrix without either", {"text_projection 8 8"}, {"text_projection.weight 8 8"},
            {"text_projection.weight", "doubtful text_projection", "square"});
        row("a square table stays", {"embed/embedding 8 8", "out/kernel 8 4"},
            {"embed.weight 8 8", "out.weight 4 8"},
            {"embed.weight", "sure embed/embedding", "to: embed.weight\n  - from"});
        row("convolution", {"conv/kernel 3 3 3 3"}, {"conv.weight 3 3 3 3"},
            {"conv.weight", "sure conv/kernel", "[3, 2, 0, 1]"});
        row("per-head kernels", {"attn/query/kernel 8 2 4", "attn/out/kernel 2 4 8"},
            {"attn.q.weight 8 8", "attn.o.weight 8 8"},
            {"attn.q.weight", "sure attn/query/kernel", "h d n -> n (h d)"});
        row("a flattened feature map", {"conv/kernel 3 3 1 5", "dense/kernel 20 7"},
            {"conv.weight 5 1 3 3", "fc1.weight 7 20"},
            {"fc1.weight", "doubtful dense/kernel", "(s c) o -> o (c s)"});
        row("stacked layers", {"l.#.up.weight 12 8", "l.#.norm.weight 8"},
            {"layers/up/kernel 3 8 12", "layers/norm/scale 3 8"},
            {"layers/up/kernel", "sure l.0.up.weight + l.1.up.weight + l.2.up.weight",
             "stack: {dim: 0, over: e}"});
        row("stacked and fused experts", {"moe.experts.gate_up_proj 3 24 8", "moe.experts.down_proj 3 8 12"},
            {"moe.experts.#.w1.weight 12 8", "moe.experts.#.w2.weight 8 12", "moe.experts.#.w3.weight 12 8"},
            {"moe.experts.2.w3.weight", "sure moe.experts.gate_up_proj",
             "to: [moe.experts.<e>.w1.weight, moe.experts.<e>.w3.weight]"});
        row("stages counted from one",
            {"stage1.conv+ 4 3", "stage1.norm+ 4", "stage2.conv+ 8 4", "stage2.norm+ 8"},
            {"encoder.0.proj+ 4 3", "encoder.0.ln+ 4", "encoder.1.proj+ 8 4", "encoder.1.ln+ 8"},
            {"encoder.1.ln.bias", "sure stage2.norm.bias", "to: encoder.<i-1>.ln.<p>"});
        row("one list cut into stages",
            {"b.0.fc+ 4 3", "b.0.ln+ 4", "b.1.fc+ 4 3", "b.1.ln+ 4", "b.2.fc+ 4 3", "b.2.ln+ 4",
             "b.3.fc+ 4 3", "b.3.ln+ 4"},
            {"s.0.0.fc+ 4 3", "s.0.0.ln+ 4", "s.0.1.fc+ 4 3", "s.0.1.ln+ 4", "s.1.0.fc+ 4 3", "s.1.0.ln+ 4",
             "s.1.1.fc+ 4 3", "s.1.1.ln+ 4"},
            {"s.1.0.ln.bias", "sure b.2.ln.bias", "when: i >= 2\n    to: s.1.<i-2>.fc.<p>"});
        row("layers counted through", {"l.#.ln1+ 8", "l.#.ln2+ 8"},
            {"ln.0+ 8", "ln.1+ 8", "ln.2+ 8", "ln.3+ 8", "ln.4+ 8", "ln.5+ 8"},
            {"ln.3.bias", "sure l.1.ln2.bias", "to: ln.<2*i+j-1>.<p>"});
        row("blocks in reverse",
            {"up.0.a+ 2 3", "up.0.n+ 2", "up.1.a+ 4 3", "up.1.n+ 4", "up.2.a+ 4 3", "up.2.n+ 4"},
            {"ups.0.a+ 4 3", "ups.0.n+ 4", "ups.1.a+ 4 3", "ups.1.n+ 4", "ups.2.a+ 2 3", "ups.2.n+ 2"},
            {"ups.2.a.bias", "sure up.0.a.bias", "to: ups.<2-i>."});
        row("a prefix", fusedBlocks, replaced(fusedBlocks, "blocks.", "trunk.layers."),
            {"trunk.layers.1.norm2.bias", "sure blocks.1.norm2.bias", "from: blocks.<rest...>"});
        row("a bias beside a fused weight",
            {"b.#.attn.qkv.weight 24 8", "b.#.attn.q_bias 8", "b.#.attn.v_bias 8"},
            {"l.#.attn.query+ 8 8", "l.#.attn.key.weight 8 8", "l.#.attn.value+ 8 8"},
            {"l.1.attn.value.bias", "sure b.1.attn.v_bias", "split"});
        row("keys without a bias",
            {"l.#.attn.q_proj+ 8 8", "l.#.attn.k_proj.weight 8 8", "l.#.attn.v_proj+ 8 8"},
            {"b.#.attn.qkv+ 24 8"},
            {"b.1.attn.qkv.bias", "sure l.1.attn.q_proj.bias + l.1.attn.v_proj.bias",
             "pad: {dim: 0, before: 8, with: 0}\n        when: part == 1"});
        row("a bias that keys do without", {"b.#.attn.qkv+ 24 8"},
            {"b.#.attn.qkv.weight 24 8", "b.#.attn.q_bias 8", "b.#.attn.v_bias 8"},
            {"b.1.attn.v_bias", "doubtful b.1.attn.qkv.bias", "slice: {dim: 0, start: 16, stop: 24}"});
        row("only the order speaks", {"l.#.alpha+ 8 8", "l.#.omega+ 8 8"},
            {"l.#.one+ 8 8", "l.#.another+ 8 8"},
            {"l.0.another.bias", "doubtful l.0.omega.bias", "could as well"});
        row("unrelated leftovers", {"mask_token 1 1 8", "norm+ 8"}, {"task_token 1 1 8", "norm+ 8"},
            {"task_token", "doubtful mask_token", "the names differ"});
        row("rotary", {"l.#.attention.wq.weight 8 8", "l.#.attention.wv.weight 8 8"},
            {"l.#.self_attn.q_proj.weight 8 8", "l.#.self_attn.v_proj.weight 8 8"},
            {"l.0.self_attn.q_proj.weight", "doubtful l.0.attention.wq.weight",
             "rotary: {heads: N, to: halves}"});
        row("interleaved heads", replaced(fusedBlocks, "qkv", "query_key_value"), separateBlocks,
            {"layer.0.attention.key.weight", "doubtful blocks.0.attn.query_key_value.weight",
             "deinterleave_qkv"});
        row("heads in a fusion", separateBlocks, replaced(fusedBlocks, "qkv", "query_key_value"),
            {"blocks.0.attn.proj.bias", "sure layer.0.attention.output.dense.bias",
             "# Or ops: [concat: {dim: 0}, interleave_qkv: {heads: <8//head_size>"});
        row("a fused convolution", {"b.#.attn.qkv+ 24 8 1"},
            {"b.#.attn.q+ 8 8", "b.#.attn.k+ 8 8", "b.#.attn.v+ 8 8"},
            {"b.0.attn.k.weight", "doubtful b.0.attn.qkv.weight", "# Or ops: [deinterleave_qkv"});
        row("a kernel as a matrix", {"patch.proj+ 8 3 2 2"}, {"patch.linear+ 8 12"},
            {"patch.linear.weight", "doubtful patch.proj.weight", "n a b c -> n (b c a)"});
        row("stacks that only the order tells apart", {"l.#.alpha.weight 12 8", "l.#.omega.weight 12 8"},
            {"layers.one.weight 3 12 8", "layers.another.weight 3 12 8"},
            {"layers.one.weight", "doubtful l.0.alpha.weight + l.1.alpha.weight + l.2.alpha.weight",
             "# Or from: [l.0.omega.weight, l.1.omega.weight, l.2.omega.weight], to: layers.one.weight"});
        row("another window", {"attn.rel_pos_bias_table 25 4"}, {"attn.relative_position_bias_table 49 4"},
            {"attn.relative_position_bias_table", "doubtful attn.rel_pos_bias_table", "method: bicubic"});
        row("resize", fusedBlocks, replaced(separateBlocks, " 17 ", " 37 "),
            {"embeddings.position_embeddings", "sure pos_embed", "grid: [6, 6], prefix_tokens: 1"});
        row("resize without a picture", {"pos_embed 1 17 8"}, {"position_embeddings 1 37 8"},
            {"position_embeddings", "doubtful pos_embed", "4x4+1 tokens against 6x6+1"});
        row("inflation", fusedBlocks, replaced(separateBlocks, "3 2 2", "3 4 2 2"),
            {"embeddings.patch.projection.weight", "doubtful patch_embed.proj.weight",
             "inflate: {dim: 2, depth: 4, mode: central}"});
        row("a new head", fusedBlocks, replaced(separateBlocks, " 10 ", " 5 "),
            {"classifier.weight", "missing", "10 outputs against 5: a new head"});
        row("a tied head", {"wte.weight 50 8"}, {"embed_tokens.weight 50 8", "lm_head.weight 50 8"},
            {"lm_head.weight", "doubtful wte.weight", "also: true"});
        row("names that are patterns", {"a<b>.#.x+ 4 3", "a<b>.#.n+ 4"}, {"c<d.#.x+ 4 3", "c<d.#.n+ 4"},
            {"c<d.1.n.bias", "sure a<b>.1.n.bias", "a<<b>.<i>.x.<p>"});
    }

    void links()
    {
        QFETCH(Names, source);
        QFETCH(Names, target);
        QFETCH(Names, expected);
        const Rooted from = model(source);
        const Rooted to = model(target);
        const MatchResult result = match(from, to);
        const std::string recipe = formatMatch(result, from, to);
        QVERIFY2(originOf(result, expected[0]) == expected[1],
                 (originOf(result, expected[0]) + "\n" + recipe).c_str());
        QVERIFY2(recipe.find(expected[2]) != recipe.npos, recipe.c_str());
        for (const Diagnostic &diagnostic : planOf(recipe, from, to.checkpoint()).diagnostics) {
            QVERIFY2(diagnostic.severity == Diagnostic::Severity::Note ||
                         (diagnostic.kind == "doubt" && !isCertain(result)),
                     (diagnostic.message + "\n" + recipe).c_str());
        }
        const Recipe parsed = parseRecipe(recipe);
        for (std::size_t i = 0; i < result.suggestions.size(); ++i) {
            const Suggestion &suggestion = result.suggestions[i];
            QCOMPARE(parsed.rules[i].doubt, describe(suggestion.doubts));
            for (const Doubt &doubt : suggestion.doubts) {
                for (const Alternative &other : doubt.alternatives)
                    QCOMPARE(faultOf(other, suggestion.rule, from, to), "");
            }
        }
    }

    void groupsMismatchesByCause()
    {
        const MatchResult narrow =
            match(model(fusedBlocks), model(replaced(replaced(separateBlocks, " 8", " 6"), " 32", " 24")));
        QCOMPARE(narrow.mismatches.size(), 1U);
        QCOMPARE(narrow.mismatches[0].cause, "width 8 against 6 throughout: a different model size");
        QVERIFY(!isCertain(narrow));

        const MatchResult deep = match(model(fusedBlocks, 3), model(separateBlocks, 5));
        QCOMPARE(deep.mismatches.size(), 1U);
        QCOMPARE(deep.mismatches[0].cause, "3 blocks against 5: a different depth");
        QCOMPARE(originOf(deep, "layer.2.layernorm_after.bias"), "doubtful blocks.2.norm2.bias");
        QCOMPARE(originOf(deep, "layer.3.output.dense.bias"), "missing");
    }

    void followsTheUsersRules()
    {
        const Rooted source = model({"l.#.alpha+ 8 8", "l.#.omega+ 8 8"});
        const Rooted target = model({"l.#.one+ 8 8", "l.#.another+ 8 8"});
        const Plan plan = planOf("tensorgraft: 1\nrules:\n- {from: l.<i>.alpha.<p>, to: l.<i>.another.<p>}\n",
                                 source, target.checkpoint());
        const MatchResult result = match(source, target, {.guide = &plan});
        QCOMPARE(result.suggestions.size(), 1U);
        QCOMPARE(originOf(result, "l.1.one.weight"), "sure l.1.omega.weight");
        QVERIFY(isCertain(result));
    }

    void stopsWhenAsked()
    {
        std::stop_source stop;
        stop.request_stop();
        QVERIFY_THROWS_EXCEPTION(
            Cancelled, match(model(fusedBlocks), model(separateBlocks), {}, {.stop = stop.get_token()}));
    }

    void drops_data()
    {
        QTest::addColumn<Names>("from");
        QTest::addColumn<Names>("to");
        QTest::addColumn<int>("filled");
        QTest::addColumn<std::string>("text");
        const auto row = [](const char *name, const Names &from, const Names &to, int filled,
                            const std::string &text) { QTest::newRow(name) << from << to << filled << text; };
        row("a weight takes its bias", {"blocks.1.norm2.weight"}, {"layer.1.layernorm_after.weight"}, 6,
            "from: blocks.<i>.norm2.<p>");
        row("a bias goes alone", {"blocks.1.norm2.bias"}, {"layer.1.layernorm_after.bias"}, 3,
            "from: blocks.<i>.norm2.bias");
        row("one onto several", {"blocks.0.attn.qkv"},
            {"layer.0.attention.value", "layer.0.attention.key", "layer.0.attention.query"}, 18,
            "to: [layer.<i>.attention.value.<p>, ");
        row("a block", {"blocks.0"}, {"layer.0"}, 48, "to: layer.<i>.layernorm_before.<p>");
        row("all blocks", {"blocks"}, {"layer"}, 48, "split");
        row("layers that move", {"blocks.0.mlp.fc1"}, {"layer.1.intermediate.dense"}, 4,
            "when: i <= 1\n    to: layer.<i+1>.");
        row("resize", {"pos_embed"}, {"embeddings.position_embeddings"}, 1,
            "{grid: [6, 6], prefix_tokens: 1, mode: bicubic, align_corners: false, antialias: false}");
    }

    void drops()
    {
        QFETCH(Names, from);
        QFETCH(Names, to);
        QFETCH(int, filled);
        QFETCH(std::string, text);
        const Rooted source = model(fusedBlocks);
        const Rooted target = model(replaced(separateBlocks, " 17 ", " 37 "));
        const LinkProposal proposal = proposeLink(source, target, from, to, LinkScope::EveryLayer);
        QVERIFY2(proposal.fits, proposal.summary.c_str());
        VERIFY_CONTAINS(textOf(proposal.rules), text);
        QCOMPARE(std::ssize(proposal.filled), filled);
        const Plan plan = planOf(textOf(proposal.rules), source, target.checkpoint());
        QCOMPARE(std::ssize(plan.tensors), filled);
        for (const std::string &key : proposal.filled)
            QCOMPARE(plan.find(key)->tensor->shape(), target.findTensor(key)->shape());
    }

    void dropsAmongManyLayers_data()
    {
        QTest::addColumn<Names>("from");
        QTest::addColumn<Names>("to");
        QTest::addColumn<std::string>("odd");
        QTest::addColumn<std::string>("summary");
        const auto row = [](const char *name, const Names &from, const Names &to, const char *summary,
                            const char *odd = "") {
            QTest::newRow(name) << from << to << std::string(odd) << std::string(summary);
        };
        row("a tensor", {"blocks.7.moe.3.down"}, {"layers.7.experts.3.out"}, "in 1200 layers");
        row("a join", {"blocks.29.moe.0.gate", "blocks.29.moe.0.up"}, {"layers.29.experts.0.gate_up"},
            "in 1200 layers");
        row("an expert", {"blocks.0.moe.39"}, {"layers.0.experts.39"}, "in 1200 layers (2400 tensors)");
        row("a block", {"blocks.1"}, {"layers.1"}, "in 30 layers (2400 tensors)");
        row("a layer unlike the samples", {"blocks.7.moe.3.down"}, {"layers.7.experts.3.out"}, "",
            "layers.12.experts.20.out");
    }

    void dropsAmongManyLayers()
    {
        QFETCH(Names, from);
        QFETCH(Names, to);
        QFETCH(std::string, odd);
        QFETCH(std::string, summary);
        Names sources;
        Names targets;
        for (int at = 0; at < 1200; ++at) {
            const std::string ours = "blocks." + std::to_string(at / 40) + ".moe." + std::to_string(at % 40);
            const std::string theirs =
                "layers." + std::to_string(at / 40) + ".experts." + std::to_string(at % 40);
            sources.insert(sources.end(), {ours + ".gate 3 5", ours + ".up 3 5", ours + ".down 5 3"});
            targets.insert(targets.end(), {theirs + ".gate_up 6 5",
                                           theirs + (theirs + ".out" == odd ? ".out 5 4" : ".out 5 3")});
        }
        const Rooted source = model(sources, 1);
        const Rooted target = model(targets, 1);
        for (const LinkScope scope : {LinkScope::EveryLayer, LinkScope::TheseKeysOnly}) {
            const LinkProposal proposal = proposeLink(source, target, from, to, scope);
            QVERIFY2(proposal.fits, proposal.summary.c_str());
            if (scope == LinkScope::EveryLayer)
                VERIFY_CONTAINS(proposal.summary, summary);
            else
                QVERIFY(proposal.filled.size() <= 80);
            const Plan plan = planOf(textOf(proposal.rules), source, target.checkpoint());
            QCOMPARE(plan.tensors.size(), proposal.filled.size());
            for (const std::string &key : proposal.filled)
                QCOMPARE(plan.find(key)->tensor->shape(), target.findTensor(key)->shape());
        }
    }

    void fewDropsMapAPyramid()
    {
        const std::string folder = resourcePath("../tests/data/golden/pvt/");
        const Rooted source(openCheckpoint(folder + "source.pth"));
        const Rooted target(openCheckpoint(folder + "expected.safetensors"));
        const std::string block = "pvt.encoder.block.0.0.";
        const std::string attention = block + "attention.self.";
        const std::string patches = "pvt.encoder.patch_embeddings.";
        const Names ends = {
            "pos_embed1", patches + "0.position_embeddings", "cls_token",   patches + "3.cls_token",
            "norm",       "pvt.encoder.layer_norm",          "head.weight", "classifier.weight"};
        const Names groups = {"block1.0", "pvt.encoder.block.0.0", "patch_embed1", patches + "0"};
        const Names keys = {
            "patch_embed1.proj.weight",  patches + "0.projection.weight",
            "patch_embed1.norm.weight",  patches + "0.layer_norm.weight",
            "block1.0.norm1.weight",     block + "layer_norm_1.weight",
            "block1.0.norm2.weight",     block + "layer_norm_2.weight",
            "block1.0.attn.q.weight",    attention + "query.weight",
            "block1.0.attn.kv.weight",   attention + "key.weight " + attention + "value.weight",
            "block1.0.attn.sr.weight",   attention + "sequence_reduction.weight",
            "block1.0.attn.norm.weight", attention + "layer_norm.weight",
            "block1.0.attn.proj.weight", block + "attention.output.dense.weight",
            "block1.0.mlp.fc1.weight",   block + "mlp.dense1.weight",
            "block1.0.mlp.fc2.weight",   block + "mlp.dense2.weight"};
        for (Names drops : {groups, keys}) {
            drops.insert(drops.end(), ends.begin(), ends.end());
            std::vector<Rule> rules;
            for (std::size_t i = 0; i < drops.size(); i += 2) {
                const LinkProposal proposal = proposeLink(
                    source, target, {drops[i]}, splitText(drops[i + 1], ' '), LinkScope::EveryLayer);
                QCOMPARE(describe(proposal.doubts), "");
                rules.insert(rules.end(), proposal.rules.begin(), proposal.rules.end());
            }
            const Plan plan = planOf(textOf(rules), source, target.checkpoint());
            QVERIFY2(!plan.hasProblems(), textOf(rules).c_str());
            for (const PlannedTensor &planned : plan.tensors)
                QVERIFY2(valuesOf(planned.tensor) == valuesOf(target.findTensor(planned.key)),
                         planned.key.c_str());
        }
    }

    void dropsOnlyWhatIsAsked()
    {
        const LinkProposal proposal =
            proposeLink(model(fusedBlocks), model(separateBlocks), {"blocks.1.norm2.weight"},
                        {"layer.1.layernorm_after.weight"}, LinkScope::TheseKeysOnly);
        QCOMPARE(proposal.filled, Names{"layer.1.layernorm_after.weight"});
    }

    void dropsSayWhatIsWrong()
    {
        const Rooted source = model(fusedBlocks);
        const Rooted target = model(separateBlocks);
        const LinkProposal unfit =
            proposeLink(source, target, {"head.weight"}, {"layernorm.weight"}, LinkScope::EveryLayer);
        QVERIFY(!unfit.fits && unfit.rules.size() == 1);
        QCOMPARE(unfit.summary, "[10, 8] does not fit [8]");
        QVERIFY(proposeLink(source, target, {"nothing"}, {"layer"}, LinkScope::EveryLayer).rules.empty());
    }

    void aDropSettlesItsDoubt()
    {
        const LinkProposal proposal = proposeLink(model({"proj 8 8"}), model({"fc.weight 8 8"}), {"proj"},
                                                  {"fc.weight"}, LinkScope::EveryLayer);
        QCOMPARE(proposal.doubts.at(0).kind, Doubt::Kind::Layout);
        QCOMPARE(proposal.rules.at(0).doubt, "");
        VERIFY_CONTAINS(proposal.rules.at(0).comment, "the matrix is square");
    }

    void dropsLearnLayoutsFromBiases()
    {
        const LinkProposal proposal =
            proposeLink(model({"h.#.attn.c_proj- 8 8", "h.#.mlp.c_fc- 8 32"}), model(fusedBlocks),
                        {"h.0.attn.c_proj.weight"}, {"blocks.0.attn.proj.weight"}, LinkScope::EveryLayer);
        VERIFY_CONTAINS(textOf(proposal.rules), "permute: [1, 0]");
        QCOMPARE(describe(proposal.doubts), "");
    }
};

QTEST_APPLESS_MAIN(MatchTest)
#include "match_test.moc"
