#include "app/library/tensorgraft.h"
#include "core/base/installation.h"
#include "core/base/json.h"
#include "tests/support/check.h"

#include <QTemporaryDir>

#include <filesystem>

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
