#include "core/recipe/format_recipe.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"
#include "tests/core/match_models.h"
#include "tests/support/check.h"

#include <atomic>

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

/// Counts the bytes that are read of another tensor.
class Watched : public Tensor {
public:
    Watched(TensorPtr base, std::atomic<std::int64_t> &bytes)
        : Tensor(base->dtype(), base->shape()), m_base(std::move(base)), m_bytes(bytes)
    {
    }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        m_bytes += bytesOf(dtype(), count);
        m_base->read(first, count, out, context);
    }

    TensorPtr m_base;
    std::atomic<std::int64_t> &m_bytes;
};

Rooted modelOf(const NamedTensors &tensors)
{
    return Rooted(checkpointOf(tensors));
}

/// 64 MiB that no memory holds.
TensorPtr large(unsigned seed)
{
    return concatenated(Tensors(64, noise({64, 4096}, seed)), 0);
}

/// The kinds of all doubts, each with the first key of its rule.
std::string doubtsOf(const MatchResult &result)
{
    Names found;
    for (const Suggestion &suggestion : result.suggestions) {
        for (const Doubt &doubt : suggestion.doubts)
            found.push_back(std::string(kindName(doubt.kind)) + " " + suggestion.rule.from.front());
    }
    return joinText(found, "; ");
}

const LinkMethod &methodOf(const MatchResult &result, const std::string &key)
{
    for (const Suggestion &suggestion : result.suggestions) {
        if (const auto link = std::ranges::find(suggestion.links, key, &FoundLink::to);
            link != suggestion.links.end())
            return *link->method;
    }
    throw Error("no link fills " + key);
}

} // namespace

class MatchDoubtsTest : public QObject {
    Q_OBJECT

private slots:
    void leftovers_data()
    {
        QTest::addColumn<Names>("source");
        QTest::addColumn<Names>("target");
        QTest::addColumn<std::string>("doubts");
        const auto row = [](const char *name, Names source, Names target, const std::string &doubts) {
            source.emplace_back("fc+ 8 4");
            target.emplace_back("fc+ 8 4");
            QTest::newRow(name) << source << target << doubts;
        };
        row("a dropped weight", {"pooler.weight 5 8"}, {}, "dropped pooler.weight");
        row("dropped statistics", {"bn.running_mean 5"}, {}, "dropped bn.running_mean");
        row("dropped buffers", {"position_ids 1 5", "h.#.attn.bias 1 1 6 6"}, {}, "");
        row("a weight among buffers", {"position_ids 1 5", "scale 3"}, {}, "dropped scale");
        row("a head that is no copy", {"wte.weight 50 8", "lm_head.weight 50 8"}, {"wte.weight 50 8"},
            "dropped lm_head.weight");
        row("a kept weight", {}, {"pooler.weight 5 8"}, "untrained pooler.weight");
        row("a kept buffer", {}, {"rotary.inv_freq 5"}, "");
        row("a new head", {"head.weight 10 8"}, {"head.weight 5 8"},
            "dropped head.weight; untrained head.weight");
    }

    void leftovers()
    {
        QFETCH(Names, source);
        QFETCH(Names, target);
        QFETCH(std::string, doubts);
        const MatchResult result = match(model(source), model(target));
        QCOMPARE(doubtsOf(result), doubts);
        QCOMPARE(isCertain(result), doubts.empty());
    }

    void aTiedDuplicateIsNoLoss()
    {
        const TensorPtr table = noise({50, 8}, 1);
        const Rooted target = model({"wte.weight 50 8"});
        const Rooted tied = modelOf({{"wte.weight", table}, {"lm_head.weight", table}});
        const Rooted copied = modelOf({{"wte.weight", table}, {"lm_head.weight", noise({50, 8}, 1)}});
        const MatchOptions blind{.values = MatchOptions::Values::Never};
        QVERIFY(isCertain(match(tied, target, blind)));
        QVERIFY(isCertain(match(copied, target)));
        QCOMPARE(doubtsOf(match(copied, target, blind)), "dropped lm_head.weight");
        // Neither twin reaches this one.
        QVERIFY(
            !isCertain(match(modelOf({{"a", table}, {"b", table}, {"c", noise({3}, 2)}}), model({"c 3"}))));
    }

    void doubtsAddUp()
    {
        const MatchResult result = match(model({"l.#.alpha.weight 8 8", "l.#.omega.weight 8 8"}),
                                         model({"l.#.one 8 8", "l.#.another 8 8"}));
        const Doubts &doubts = methodOf(result, "l.1.one").doubts;
        QCOMPARE(doubts.size(), 2U);
        QCOMPARE(doubts[0].kind, Doubt::Kind::Rival);
        QCOMPARE(doubts[1].kind, Doubt::Kind::Layout);
        const auto forTarget = std::ranges::find(doubts[0].alternatives, Names{"l.1.one"}, &Alternative::to);
        QVERIFY(forTarget != doubts[0].alternatives.end());
        QCOMPARE(forTarget->from, Names{"l.1.omega.weight"});
        QCOMPARE(formatOp(doubts[1].alternatives.at(0).ops.at(0)), "permute: [1, 0]");
    }

    void otherBlocksAreAlternatives()
    {
        const MatchResult deeper =
            match(model({"a.#.fc+ 4 3", "a.#.ln+ 4"}, 5), model({"b.#.fc+ 4 3", "b.#.ln+ 4"}, 3));
        const Doubt &depth = methodOf(deeper, "b.1.fc.bias").doubts.at(0);
        QCOMPARE(depth.kind, Doubt::Kind::LayerOrder);
        QCOMPARE(depth.alternatives.at(0).from, Names{"a.3.fc.bias"});
    }

    void evidenceSaysWhatALinkRestsOn()
    {
        const TensorPtr shared = noise({8, 4}, 1);
        const Rooted source = modelOf({{"attn.q.weight", shared}});
        QCOMPARE(methodOf(match(source, modelOf({{"x", shared}})), "x").evidence.kind,
                 Evidence::Kind::Values);
        const MatchResult byNames = match(source, model({"attention.query.weight 8 4"}));
        QCOMPARE(methodOf(byNames, "attention.query.weight").evidence.words, (Names{"attention", "query"}));
    }

    void whatConvertingWouldRefuseIsNotCertain()
    {
        const MatchResult result =
            match(model({"fc.weight 8 4"}), modelOf({{"fc.weight", constantTensor(DType::Int8, {8, 4}, 0)}}));
        QCOMPARE(doubtsOf(result), "");
        QCOMPARE(result.obstacles.at(0).kind, "dtype");
        QVERIFY(!isCertain(result));
    }

    void theProbeReadsLittle_data()
    {
        QTest::addColumn<bool>("isConstant");
        QTest::addColumn<int>("sizes");
        QTest::newRow("constants of one size") << true << 1;
        QTest::newRow("constants of many sizes") << true << 20;
        QTest::newRow("noise of one size") << false << 1;
    }

    void theProbeReadsLittle()
    {
        QFETCH(bool, isConstant);
        QFETCH(int, sizes);
        std::atomic<std::int64_t> bytes = 0;
        std::array<NamedTensors, 2> models;
        for (unsigned i = 0; i < 40; ++i) {
            const TensorPtr tensor =
                isConstant ? constantTensor(DType::Float32, {1024, 4096 + i / 2 % sizes}, 0) : large(i);
            models[i % 2].emplace_back("l." + std::to_string(i / 2) + ".weight",
                                       std::make_shared<Watched>(tensor, bytes));
        }
        QVERIFY(isCertain(match(modelOf(models[0]), modelOf(models[1]))));
        QVERIFY2(bytes < 65 << 20, std::to_string(bytes).c_str());
    }

    void theProbeFindsValuesInLargeTensorsAlone()
    {
        const TensorPtr a = large(1);
        const MatchResult result = match(modelOf({{"a", a}}), modelOf({{"b", permuted(a, {1, 0})}}));
        QCOMPARE(methodOf(result, "b").reason(), "the values are the same; transposed");
    }
};

QTEST_APPLESS_MAIN(MatchDoubtsTest)
#include "match_doubts_test.moc"
