#include "app/library/tensorgraft.h"
#include "core/base/installation.h"
#include "core/base/json.h"
#include "core/base/library_folder.h"
#include "tests/support/check.h"

#include <QFloat16>
#include <QTemporaryDir>

#include <cstring>
#include <filesystem>
#include <fstream>

namespace tg = tensorgraft::v1;
using tensorgraft::parseJson;
using tensorgraft::resourcePath;

class LibraryTest : public QObject {
    Q_OBJECT

    QTemporaryDir m_folder;
    const tg::Checkpoint m_source = tg::open(resourcePath("demo/source.safetensors"));

    std::string pathOf(const char *name) const { return m_folder.filePath(name).toStdString(); }

    static std::string failureOf(const std::function<void()> &call)
    {
        try {
            call();
        } catch (const std::runtime_error &error) {
            return error.what();
        }
        return "no failure";
    }

private slots:
    void listsTensors()
    {
        QCOMPARE(m_source.keys().size(), 42U);
        QCOMPARE(m_source.dtype("pos_embed"), std::string("float16"));
        QCOMPARE(m_source.shape("pos_embed"), (std::vector<std::int64_t>{1, 65, 32}));
        VERIFY_CONTAINS(failureOf([&] { m_source.shape("absent"); }), "has no tensor 'absent'");
    }

    void aPlanWithProblemsWritesNothing()
    {
        const tg::Plan plan = tg::plan(m_source, tg::open(resourcePath("demo/target.safetensors")),
                                       {{"recipe", resourcePath("demo/recipe.yaml")}});
        QVERIFY(!plan.report().ok());
        VERIFY_CONTAINS(plan.report().messages(), "classifier.weight");
        const tg::Report report = tg::convert(plan, pathOf("unfilled.pt"));
        QVERIFY(!report.ok());
        QCOMPARE(parseJson(report.json()).at("missing").asList().size(), 2U);
        QVERIFY(!std::filesystem::exists(pathOf("unfilled.pt")));
    }

    void convertsAndCompares()
    {
        const tg::Plan plan = tg::plan(m_source, {{"dtype", "bfloat16"}});
        const std::string output = pathOf("cast.safetensors");
        QVERIFY(tg::convert(plan, output, {{"dry-run"}}).ok());
        QVERIFY(!std::filesystem::exists(output));
        QVERIFY(tg::convert(plan, output).ok());
        VERIFY_CONTAINS(failureOf([&] { (void)tg::convert(plan, output); }), "exists");
        QVERIFY(tg::convert(plan, output, {{"force"}}).ok());

        const tg::Checkpoint cast = tg::open(output);
        QCOMPARE(cast.dtype("pos_embed"), std::string("bfloat16"));
        QVERIFY(!tg::diff(m_source, cast).ok());
        QVERIFY(tg::diff(m_source, cast, {{"rtol", "1e-2"}}).ok());
    }

    void readsValues()
    {
        const std::vector<std::byte> stored = m_source.bytes("pos_embed");
        QCOMPARE(stored.size(), 65U * 32 * 2);
        QVERIFY(m_source.bytes("pos_embed", 40, 3) == std::vector(stored.begin() + 80, stored.begin() + 86));
        VERIFY_CONTAINS(failureOf([&] { m_source.bytes("pos_embed", 2079, 2); }),
                        "has no 2 elements from 2079");

        const std::vector<float> floats = m_source.floats("pos_embed");
        const std::vector<std::byte> wide =
            tg::plan(m_source, {{"dtype", "float32"}}).output().bytes("pos_embed");
        QCOMPARE(wide.size(), floats.size() * sizeof(float));
        QCOMPARE(std::memcmp(wide.data(), floats.data(), wide.size()), 0);
        qfloat16 last;
        std::memcpy(static_cast<void *>(&last), &stored[stored.size() - 2], 2);
        QCOMPARE(floats.back(), static_cast<float>(last));
    }

    void computesWithoutLoadingLibTorch()
    {
        const tg::Checkpoint resized =
            tg::plan(m_source, {{"recipe", resourcePath("demo/recipe.yaml")}}).output();
        QCOMPARE(resized.floats("embeddings.position").size(), 145U * 32);
        QVERIFY(tensorgraft::folderOfLibrary("libtorch_cpu.so").empty());
    }

    void joinsSeveralSources()
    {
        const tg::Checkpoint joined = tg::plan({{m_source}, {m_source, "twin"}}).output();
        QCOMPARE(joined.keys().size(), 84U);
        QVERIFY(joined.bytes("twin/pos_embed") == m_source.bytes("pos_embed"));
    }

    void matchesAndUsesTheRecipe()
    {
        std::ofstream(pathOf("prefix.yaml")) << "tensorgraft: 1\nrules: [{from: <k...>, to: net.<k...>}]\n";
        const tg::Checkpoint target = tg::plan(m_source, {{"recipe", pathOf("prefix.yaml")}}).output();
        const tg::Report found = tg::match(m_source, target);
        QVERIFY2(found.ok(), found.messages().c_str());
        std::ofstream(pathOf("found.yaml")) << found.recipe();
        QVERIFY(tg::diff(m_source, target, {{"recipe", pathOf("found.yaml")}}).ok());
    }

    void progressCancels()
    {
        const auto cancel = [](std::int64_t, std::int64_t) { return false; };
        QCOMPARE(failureOf([&] { (void)tg::convert(tg::plan(m_source), pathOf("stopped.pt"), {}, cancel); }),
                 std::string("cancelled"));
        QVERIFY(!std::filesystem::exists(pathOf("stopped.pt")));
    }

    void refusesOptionsThatItWouldIgnore()
    {
        const auto planning = [&](const tg::Options &options) {
            return failureOf([&] { tg::plan(m_source, options); });
        };
        VERIFY_CONTAINS(planning({{"force"}}), "'force' is not an option here");
        VERIFY_CONTAINS(planning({{"keep-rest", "false"}}), "takes no value");
        VERIFY_CONTAINS(planning({{"recipe", ""}}), "needs a value");
        VERIFY_CONTAINS(planning({{"dtype", "float16"}, {"dtype", "float32"}}), "more than once");
        VERIFY_CONTAINS(planning({{"set", "heads=2"}}), "there is no --recipe");
        VERIFY_CONTAINS(planning({{"target-root", "model"}}), "needs a --target");
        VERIFY_CONTAINS(failureOf([&] { (void)tg::diff(m_source, m_source, {{"atol", "-1"}}); }),
                        "a finite number from 0");
    }
};

QTEST_APPLESS_MAIN(LibraryTest)
#include "library_test.moc"
