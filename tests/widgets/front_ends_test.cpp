#include "app/library/tensorgraft.h"
#include "core/base/installation.h"
#include "core/base/json.h"
#include "core/io/file.h"
#include "tests/support/check.h"
#include "tests/widgets/workbench.h"

#include <QDir>
#include <QProcess>
#include <QTabWidget>

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

/// Files in a fresh folder, and the same request for the command line, the library and the window.
struct Job {
    Workbench bench;
    QString source = bench.path("a.pt");
    QString target;
    QString recipe;

    Job(const NamedTensors &a, const NamedTensors &b, const std::string &recipeBody)
    {
        writeCheckpoint(source, checkpointOf(a));
        if (!b.empty())
            writeCheckpoint(target = bench.path("b.pt"), checkpointOf(b));
        if (!recipeBody.empty()) {
            QFile file(recipe = bench.path("recipe.yaml"));
            if (!file.open(QIODevice::WriteOnly))
                throw Error("cannot write the recipe");
            file.write(QByteArray::fromStdString("tensorgraft: 1\n" + recipeBody + '\n'));
        }
    }

    /// The exit status and the JSON.
    std::pair<int, Value> onCommandLine(QStringList arguments) const
    {
        if (!recipe.isEmpty())
            arguments << "--recipe" << recipe;
        QProcess process;
        process.start(QString::fromStdString(programPath("tensorgraft")), arguments << "--json");
        process.waitForFinished();
        return {process.exitCode(), parseJson(process.readAllStandardOutput().toStdString())};
    }

    std::pair<int, Value> inLibrary(const std::function<v1::Report(const v1::Options &)> &call) const
    {
        try {
            const v1::Report report =
                call(recipe.isEmpty() ? v1::Options() : v1::Options{{"recipe", recipe.toStdString()}});
            return {report.ok() ? 0 : 1, parseJson(report.json())};
        } catch (const std::runtime_error &error) {
            return {2, Value::Map{{"error", error.what()}}};
        }
    }

    void openInWindow()
    {
        bench.document.open(Side::Source, source);
        if (!target.isEmpty())
            bench.document.open(Side::Target, target);
        if (!recipe.isEmpty())
            bench.document.openRecipe(recipe);
        bench.settle();
    }
};

/// What a window must show of the report.
QString firstMessageIn(const Value &report)
{
    if (const Value *error = report.find("error"))
        return QString::fromStdString(error->asText());
    for (const char *list : {"problems", "warnings"}) {
        if (!report.at(list).asList().empty())
            return QString::fromStdString(report.at(list).asList().front().at("message").asText());
    }
    return {};
}

/// The bytes of the weights there, which are then removed; empty when there are none.
std::string take(const QString &output)
{
    const QString file = output.endsWith('/') ? output + "model.safetensors" : output;
    const std::string bytes = QFile::exists(file) ? readSmallFile(file.toStdString(), 1 << 20) : "";
    QFile::remove(file);
    return bytes;
}

const TensorPtr small = counting({2, 3});
const TensorPtr huge = floats({1}, {1e6F});

} // namespace

class FrontEndsTest : public QObject {
    Q_OBJECT

    QTemporaryDir m_home;

private slots:
    void initTestCase() { isolateSettings(m_home); }

    void convertAlike_data()
    {
        QTest::addColumn<NamedTensors>("a");
        QTest::addColumn<NamedTensors>("b");
        QTest::addColumn<std::string>("recipe");
        QTest::addColumn<QString>("output");
        QTest::addColumn<int>("status");
        const auto row = [](const char *name, const NamedTensors &a, const NamedTensors &b,
                            const char *recipe, const char *output, int status) {
            QTest::newRow(name) << a << b << std::string(recipe) << QString(output) << status;
        };
        const NamedTensors one = {{"w", small}};
        row("renamed", one, {{"v", small}}, "rules: [{from: w, to: v}]", "out.npz", 0);
        row("into an empty folder", one, one, "", "empty/", 0);
        row("unfilled", one, {{"w", small}, {"v", huge}}, "", "out.npz", 1);
        row("unused", {{"w", small}, {"v", huge}}, one, "", "out.npz", 1);
        row("misspelt", one, {}, "rules: [drop: x]", "out.npz", 1);
        row("in doubt", one, {}, "rules: [{from: w, to: v, doubt: a guess}]", "out.npz", 1);
        row("in doubt, allowed", one, {}, "allow: doubt\nrules: [{from: w, doubt: a guess}]", "out.npz", 0);
        row("overflow", {{"w", huge}}, {}, "output: {dtype: float16}", "out.npz", 1);
        row("overflow, allowed", {{"w", huge}}, {}, "allow: values\noutput: {dtype: float16}", "out.npz", 0);
        row("beside other weights", one, one, "", "used/", 1);
        row("onto its source", one, one, "", "a.pt", 2);
    }

    void convertAlike()
    {
        QFETCH(const NamedTensors, a);
        QFETCH(const NamedTensors, b);
        QFETCH(const std::string, recipe);
        QFETCH(const QString, output);
        QFETCH(const int, status);
        Job job(a, b, recipe);
        QVERIFY(QDir().mkdir(job.bench.path("empty")) && QDir().mkdir(job.bench.path("used")));
        QVERIFY(QFile::copy(job.source, job.bench.path("used/pytorch_model.bin")));
        const QString path = job.bench.path("") + '/' + output;
        const auto written = [&] { return status == 2 ? std::string() : take(path); };

        QStringList arguments{"convert", job.source, "-o", path, "--force"};
        if (!b.empty())
            arguments << "--target" << job.target;
        const auto [exitStatus, report] = job.onCommandLine(arguments);
        QCOMPARE(exitStatus, status);
        const std::string bytes = written();
        QCOMPARE(!bytes.empty(), status == 0);

        const auto [libraryStatus, libraryReport] = job.inLibrary([&](const v1::Options &options) {
            const v1::Checkpoint source = v1::open(job.source.toStdString());
            return v1::convert(b.empty() ? v1::plan(source, options)
                                         : v1::plan(source, v1::open(job.target.toStdString()), options),
                               path.toStdString(), {{"force"}});
        });
        QCOMPARE(libraryStatus, status);
        QCOMPARE(toJson(libraryReport), toJson(report));
        QVERIFY(written() == bytes);

        job.openInWindow();
        job.bench.trigger(b.empty() ? "Save As…" : "Convert…");
        job.bench.typeInto("Output path", path);
        const bool needsValues = recipe.find("float16") != std::string::npos;
        if (status == 0 || needsValues) {
            VERIFY_SHOWS(job.bench, "Conversion status", "Will write");
            job.bench.click("Write");
            VERIFY_SHOWS(job.bench, "Conversion status", status == 0 ? "Wrote" : "Nothing was written");
        }
        VERIFY_SHOWS(job.bench, "Conversion status", firstMessageIn(report));
        QVERIFY(written() == bytes);
    }

    void compareAlike_data()
    {
        QTest::addColumn<NamedTensors>("a");
        QTest::addColumn<NamedTensors>("b");
        QTest::addColumn<std::string>("recipe");
        QTest::addColumn<int>("status");
        const auto row = [](const char *name, const NamedTensors &a, const NamedTensors &b,
                            const char *recipe,
                            int status) { QTest::newRow(name) << a << b << std::string(recipe) << status; };
        const NamedTensors tied = {{"embed", small}, {"head", small}};
        row("equal", tied, tied, "", 0);
        row("a tied head on one side", {{"embed", small}}, tied, "", 1);
        row("a tied head, through a rule", {{"w", small}}, tied, "rules: [{from: w, to: embed}]", 0);
        row("a doubt that the values settle", tied, tied, "rules: [{from: head, doubt: a guess}]", 0);
        row("a failed requirement", tied, tied, "require: [{that: 1 == 2, message: never}]", 1);
        row("beside the root", {{"state_dict/a.w", small}, {"logit_scale", huge}},
            {{"state_dict/a.w", small}, {"logit_scale", floats({1}, {2})}}, "", 1);
    }

    void compareAlike()
    {
        QFETCH(const NamedTensors, a);
        QFETCH(const NamedTensors, b);
        QFETCH(const std::string, recipe);
        QFETCH(const int, status);
        Job job(a, b, recipe);
        const auto [exitStatus, report] = job.onCommandLine({"diff", job.source, job.target});
        QCOMPARE(exitStatus, status);

        const auto [libraryStatus, libraryReport] = job.inLibrary([&](const v1::Options &options) {
            return v1::diff(v1::open(job.source.toStdString()), v1::open(job.target.toStdString()), options);
        });
        QCOMPARE(libraryStatus, status);
        QCOMPARE(toJson(libraryReport), toJson(report));

        job.openInWindow();
        job.bench.trigger("Compare");
        VERIFY_SHOWS(job.bench, "Verdict", status == 0 ? "They agree" : "They do not agree");
    }

    void theWindowAllowsAProblemAsOneUndoStep()
    {
        Job job({{"w", huge}}, {}, "output: {dtype: float16}");
        job.openInWindow();
        job.bench.trigger("Save As…");
        job.bench.typeInto("Output path", job.bench.path("out.npz"));
        VERIFY_SHOWS(job.bench, "Conversion status", "Will write");
        job.bench.click("Write");
        VERIFY_SHOWS(job.bench, "Conversion status", "Nothing was written");
        job.bench.click("Allow values");
        VERIFY_CONTAINS(job.bench.document.text(), "allow: [values]");
        QCOMPARE(job.bench.document.undoStack().count(), 1);
        VERIFY_SHOWS(job.bench, "Conversion status", "Will write");
        job.bench.click("Write");
        VERIFY_SHOWS(job.bench, "Conversion status", "Wrote");
    }

    void acceptingAllLeavesADoubtStanding()
    {
        const NamedTensors source = {{"foo.weight", counting({4, 6})}, {"bar.weight", noise({4, 6}, 1)}};
        Workbench bench(source, {{"qux.weight", noise({4, 6}, 2)}, {"zap.weight", noise({4, 6}, 3)}});
        const auto doubts = [&] {
            return std::ranges::count(bench.document.mapping()->diagnostics, "doubt", &Diagnostic::kind);
        };
        bench.trigger("Auto-match");
        bench.click("Accept All");
        QCOMPARE(doubts(), 2);

        qobject_cast<QTabWidget *>(bench.find("Recipe"))->setCurrentIndex(0);
        bench.select(Side::Target, {"qux.weight"});
        bench.click("It Is Right");
        QCOMPARE(doubts(), 1);
    }

    void aRecipeIsNotSavedOverItsCheckpoint()
    {
        Job job({{"w", small}}, {}, "");
        job.openInWindow();
        const std::string before = readSmallFile(job.source.toStdString(), 1 << 20);
        QString failure;
        job.bench.document.saveRecipe(job.source, [&](const QString &error) { failure = error; });
        job.bench.settle();
        VERIFY_CONTAINS(failure.toStdString(), "also an input");
        QVERIFY(readSmallFile(job.source.toStdString(), 1 << 20) == before);
    }
};

QTEST_MAIN(FrontEndsTest)
#include "front_ends_test.moc"
