#include "core/edit/setting_edits.h"
#include "core/formats/format.h"
#include "core/jobs/save_in_place.h"
#include "tests/support/check.h"
#include "tests/widgets/toy_models.h"
#include "tests/widgets/workbench.h"

#include <QAction>
#include <QFile>
#include <QTreeView>

#include <cmath>
#include <filesystem>
#include <set>

using namespace tensorgraft;
using namespace tensorgraft::testing;
using enum Side;

namespace {

namespace fs = std::filesystem;
using Keys = std::vector<std::string>;

Keys keysShown(const Workbench &bench)
{
    Keys keys;
    const KeyTree &tree = bench.document.mapping()->tree(Target);
    for (int id = 1; id < tree.size(); ++id) {
        if (tree[id].isRootTensor())
            keys.push_back(tree[id].key);
    }
    return keys;
}

QString cell(const Workbench &bench, const std::string &key, int column)
{
    return bench.view(Target)
        .keys()
        .indexOf(bench.idOf(Target, key))
        .siblingAtColumn(column)
        .data()
        .toString();
}

QByteArray bytesOf(const QString &path)
{
    QFile file(path);
    return file.open(QIODevice::ReadOnly) ? file.readAll() : QByteArray();
}

void put(const QString &path, const QByteArray &bytes)
{
    QFile file(path);
    QVERIFY(file.open(QIODevice::WriteOnly) && file.write(bytes) == bytes.size());
}

jobs::SaveInPlaceResult saveInPlace(const QString &path, const std::string &recipe,
                                    const Context &context = {})
{
    return jobs::run(jobs::SaveInPlaceRequest{{parseRecipe("tensorgraft: 1\n" + recipe),
                                               {jobs::open(path.toStdString())}}},
                     context);
}

const char *const dropBias = "rules: [drop: head.bias]\n";

/// Selects the field in the page of the config, and returns its value as it is shown.
QString pickField(const Workbench &bench, const QString &name)
{
    auto *view = qobject_cast<QTreeView *>(bench.find("Config fields"));
    const QModelIndexList found = view->model()->match(view->model()->index(0, 0), Qt::UserRole, name, 1,
                                                       Qt::MatchExactly | Qt::MatchRecursive);
    if (found.isEmpty())
        return "no such field";
    view->setCurrentIndex(found.front());
    return found.front().siblingAtColumn(1).data().toString();
}

void answer(Workbench &bench, const QString &title, const QString &text)
{
    bench.typeInto(title, text);
    bench.click("OK");
}

} // namespace

class ViewerTest : public QObject {
    Q_OBJECT

    QTemporaryDir m_home;

private slots:
    void initTestCase() { isolateSettings(m_home); }

    void sortedKeysAreShownInTheModelsOrder_data()
    {
        QTest::addColumn<QString>("keys");
        QTest::newRow("decoder")
            << "model.embed_tokens.weight model.layers.2.input_layernorm.weight "
               "model.layers.2.self_attn.q_proj.weight model.layers.2.self_attn.k_proj.weight "
               "model.layers.2.self_attn.v_proj.weight model.layers.2.self_attn.o_proj.weight "
               "model.layers.2.post_attention_layernorm.weight model.layers.2.mlp.gate_proj.weight "
               "model.layers.2.mlp.up_proj.weight model.layers.2.mlp.down_proj.weight "
               "model.layers.10.input_layernorm.weight model.norm.weight lm_head.weight";
        QTest::newRow("vit")
            << "patch_embed.proj.weight patch_embed.proj.bias cls_token pos_embed blocks.0.norm1.weight "
               "blocks.0.attn.qkv.weight blocks.0.attn.proj.weight blocks.0.ls1.gamma blocks.0.norm2.weight "
               "blocks.0.mlp.fc1.weight blocks.0.mlp.fc2.weight blocks.0.ls2.gamma norm.weight head.weight";
        QTest::newRow("resnet")
            << "conv1.weight bn1.weight bn1.bias bn1.running_mean bn1.running_var layer1.0.conv1.weight "
               "layer1.0.bn1.weight layer1.0.conv2.weight layer1.0.bn2.weight "
               "layer1.0.downsample.0.weight layer2.0.conv1.weight fc.weight";
    }

    void sortedKeysAreShownInTheModelsOrder()
    {
        QFETCH(QString, keys);
        Keys expected;
        for (const QString &key : keys.split(' '))
            expected.push_back(key.toStdString());
        NamedTensors tensors;
        for (const std::string &key : std::set(expected.begin(), expected.end()))
            tensors.emplace_back(key, counting({2}));
        const Workbench bench(tensors);
        QCOMPARE(keysShown(bench), expected);
    }

    void oneFileIsOneTreeInItsOwnOrderWithSizes()
    {
        Workbench bench;
        const TensorPtr table = counting({100, 15});
        writeCheckpoint(bench.path("in.pth"), checkpointOf({{"z.head", table},
                                                            {"z.embed", table},
                                                            {"a.bias", counting({4})},
                                                            {"a.weight", counting({4, 4})}}));
        bench.document.open(Source, bench.path("in.pth"));
        bench.settle();
        bench.attachModelTesters();
        QCOMPARE(keysShown(bench), (Keys{"z.head", "z.embed", "a.bias", "a.weight"}));
        QVERIFY(!bench.find("Source keys") && bench.find("Target keys"));
        QCOMPARE(bench.textOf("Source file"), "in.pth");
        QCOMPARE(cell(bench, "a", KeyModel::ParametersColumn), "20");
        QCOMPARE(cell(bench, "a", KeyModel::SizeColumn), "80 bytes");
        // Tied tensors count once.
        QCOMPARE(cell(bench, "z.embed", KeyModel::ParametersColumn), "1.50 K");
        QCOMPARE(cell(bench, "z", KeyModel::ParametersColumn), "1.50 K");
        VERIFY_SHOWS(bench, "Plan", "1.52 K parameters");

        bench.trigger("Show the Original");
        QVERIFY(bench.find("Source keys"));
        bench.trigger("Show the Original");
        bench.select(Target, {"a"});
        bench.trigger("Delete");
        bench.click("ignored");
        QVERIFY(bench.find("Source keys"));
    }

    void theScanFindsBrokenAndDeadTensorsAndSelectsThem()
    {
        Workbench bench({{"fine", counting({3})},
                         {"ones", floats({2}, {1, 1})},
                         {"zeros", floats({3}, {0, 0, 0})},
                         {"inf", floats({2}, {1, INFINITY})},
                         {"nan", floats({3}, {1, NAN, NAN})},
                         {"scalar", floats({}, {0})}});
        bench.trigger("Scan Values");
        VERIFY_SHOWS(bench, "Scan status",
                     "Scanned 6 tensors: 1 with NaN, 1 with infinities, 1 all zero, 1 constant.");
        auto *results = qobject_cast<QAbstractItemView *>(bench.find("Scan results"));
        results->setCurrentIndex(results->model()->index(0, 0));
        QCOMPARE(bench.window.map().currentNode()->key, "nan");
        results->selectAll();
        bench.trigger("Delete");
        QCOMPARE(keysShown(bench), (Keys{"fine", "scalar"}));
        bench.click("Scan Again");
        VERIFY_SHOWS(bench, "Scan status", "none is dead");
    }

    void theConfigAndTheMetadataAreEditedThroughTheRecipe()
    {
        Workbench bench;
        writeCheckpoint(bench.path("model.safetensors"), checkpointOf(fused()));
        put(bench.path("config.json"),
            R"({"model_type": "toy",  "act": "relu", "rope": {"theta": 10}, "window": "wide", "old": 1})");
        bench.document.open(Source, bench.path("model.safetensors"));
        bench.settle();
        bench.trigger("Config");
        bench.attachModelTesters();
        for (const auto &[name, typed, shown] : {std::tuple("act", "<gelu>: 1", "\"<gelu>: 1\""),
                                                 std::tuple("rope.theta", "[1, 2]", "[1, 2]")}) {
            QTRY_VERIFY(pickField(bench, name) != "no such field");
            bench.trigger("Edit Field…");
            answer(bench, "Edit Field", typed);
            QTRY_COMPARE(pickField(bench, name), shown);
        }
        bench.trigger("Edit Field…");
        answer(bench, "Edit Field", "null");
        QTRY_COMPARE(pickField(bench, "rope.theta"), "null");
        bench.trigger("Revert Field");
        QTRY_COMPARE(pickField(bench, "rope.theta"), "10");
        pickField(bench, "old");
        bench.trigger("Remove Field");
        QTRY_COMPARE(pickField(bench, "old"), "removed");
        pickField(bench, "Metadata");
        bench.trigger("Add Field…");
        answer(bench, "Add Field", "run.id");
        answer(bench, "Edit Field", "007");
        QTRY_COMPARE(pickField(bench, "run.id"), "007");
        QCOMPARE(bench.document.undoStack().count(), 6);
        pickField(bench, "window");
        bench.trigger("Set to Null");
        QTRY_COMPARE(pickField(bench, "window"), "null");

        bench.trigger("Save");
        bench.click("Replace");
        VERIFY_SHOWS(bench, "Save status", "Saved model.safetensors");
        QCOMPARE(bytesOf(bench.path("config.json")),
                 R"({"model_type": "toy",  "act": "<gelu>: 1", "rope": {"theta": 10}, "window": null})");
        const Metadata saved =
            openCheckpoint(bench.path("model.safetensors").toStdString())->contents().metadata;
        QCOMPARE(std::ranges::count(saved, Metadata::value_type("run.id", "007")), 1);
    }

    void aSlipDoesNotChangeAValuesKind()
    {
        for (const auto &[old, typed] : {std::pair(Value(false), "flase"), std::pair(Value(0.02), "0,05"),
                                         std::pair(Value(3), " "), std::pair(Value(Value::List{1}), "1, 2")})
            QVERIFY_THROWS_EXCEPTION(Error, retyped(old, typed));
        QCOMPARE(retyped(3, "'auto'"), Value("auto"));
        QCOMPARE(retyped({}, "gelu"), Value("gelu"));
        QCOMPARE(retyped("a", " 3"), Value(" 3"));

        Workbench bench;
        writeCheckpoint(bench.path("model.safetensors"), checkpointOf(fused()));
        put(bench.path("config.json"), R"({"model_type": "toy", "dropout": 0.5})");
        bench.document.open(Source, bench.path("model.safetensors"));
        bench.settle();
        bench.trigger("Config");
        QTRY_COMPARE(pickField(bench, "dropout"), "0.5");
        bench.trigger("Edit Field…");
        answer(bench, "Edit Field", "0,1");
        VERIFY_SHOWS(bench, "Error", "'0,1' is not a number");
        bench.trigger("Edit Field…");
        answer(bench, "Edit Field", "0");
        QTRY_COMPARE(pickField(bench, "dropout"), "0.0");
    }

    void savedEditsAreNotAppliedTwice()
    {
        Workbench bench(fused());
        const QByteArray before = bytesOf(bench.path("source.safetensors"));
        bench.trigger("Save");
        VERIFY_SHOWS(bench, "Save status", "nothing to save");
        bench.setRecipe("tensorgraft: 1\nrules: [{from: head.bias, ops: [scale: 2]}]\n");
        bench.trigger("Save");
        bench.click("Cancel");
        QCOMPARE(bytesOf(bench.path("source.safetensors")), before);
        // An export leaves the checkpoint unsaved.
        bench.document.saveRecipe(bench.path("r.yaml"));
        bench.settle();
        QVERIFY(!bench.window.close());
        bench.click("Save Checkpoint…");
        bench.click("Replace");
        QTRY_VERIFY(!bench.window.isVisible());
        QVERIFY(bench.document.isBlank() && !bench.document.undoStack().canUndo());
        QCOMPARE(bench.output("head.bias"), (Floats{1400, 1402}));
    }

    void aCopyCountsAsSaving()
    {
        Workbench bench(fused());
        bench.select(Target, {"head.bias"});
        bench.trigger("Delete");
        bench.trigger("Save As…");
        bench.typeInto("Output path", bench.path("copy.safetensors"));
        QVERIFY(bench.window.isWindowModified());
        bench.click("Write");
        VERIFY_SHOWS(bench, "Conversion status", "Wrote");
        QVERIFY(bench.window.workspace().mayClose() && !bench.window.isWindowModified());
        bench.select(Target, {"head.weight"});
        bench.trigger("Delete");
        QVERIFY(!bench.window.workspace().mayClose());
    }

    void aFileThatChangedMeanwhileIsNotReplaced()
    {
        Workbench bench(fused());
        bench.select(Target, {"head.bias"});
        bench.trigger("Delete");
        bench.trigger("Save");
        QTRY_VERIFY(bench.find("Replace"));
        writeCheckpoint(bench.path("source.safetensors"), checkpointOf(separate()));
        const QByteArray theirs = bytesOf(bench.path("source.safetensors"));
        bench.click("Replace");
        VERIFY_SHOWS(bench, "Save status", "changed");
        QCOMPARE(bytesOf(bench.path("source.safetensors")), theirs);
        QCOMPARE(bench.rules().size(), 1U);
        QVERIFY(bench.view(Target).isEnabled());
    }

    void aLinkStaysALinkAndTheFileKeepsItsModeAndFormat()
    {
        const QTemporaryDir folder;
        const fs::path top = folder.path().toStdString();
        fs::create_directory(top / "store");
        writeCheckpoint(folder.filePath("store/a.npz"), checkpointOf(fused()));
        fs::rename(top / "store/a.npz", top / "store/a");
        fs::permissions(top / "store/a", fs::perms(0640));
        fs::create_hard_link(top / "store/a", top / "backup");
        fs::create_symlink("store/a", top / "latest.pth");
        const jobs::SaveInPlaceResult result = saveInPlace(folder.filePath("latest.pth"), dropBias);
        QVERIFY(result.ok());
        VERIFY_CONTAINS(result.diagnostics.front().message, "1 other hard link");
        QVERIFY(fs::is_symlink(top / "latest.pth"));
        QCOMPARE(fs::status(top / "store/a").permissions(), fs::perms(0640));
        const CheckpointPtr saved = openCheckpoint(top / "store/a");
        QVERIFY(saved->contents().format == "npz" && saved->find("head.weight") && !saved->find("head.bias"));
        QVERIFY(openCheckpoint(top / "backup")->find("head.bias"));
        QCOMPARE(std::distance(fs::directory_iterator(top / "store"), {}), 1);
    }

    void whatCannotBeSavedWholeIsLeftAsItWas()
    {
        const QTemporaryDir folder;
        const auto refusal = [&](const QString &name, const std::string &recipe,
                                 const Context &context = {}) {
            const QByteArray before = bytesOf(folder.filePath(name));
            std::string said;
            try {
                const jobs::SaveInPlaceResult result = saveInPlace(folder.filePath(name), recipe, context);
                said = result.ok() ? "" : result.diagnostics.front().message;
            } catch (const std::exception &error) {
                said = error.what();
            }
            return bytesOf(folder.filePath(name)) == before ? said : "it was replaced";
        };
        const QString cached = "models--a--b/snapshots/0123/w.safetensors";
        QVERIFY(QDir(folder.path()).mkpath(QFileInfo(cached).path()));
        for (const QString &name :
             QStringList{"a.pth", "a.safetensors", "locked.npz", cached, "m-00001-of-00002.safetensors"})
            writeCheckpoint(folder.filePath(name), checkpointOf(fused()));
        QFile::setPermissions(folder.filePath("locked.npz"), QFile::ReadOwner);
        QFile::link(folder.filePath(cached), folder.filePath("link.safetensors"));
        put(folder.filePath("shapes.json"),
            R"({"tensors": [{"key": "head.bias", "dtype": "float32", "shape": [2]}]})");

        VERIFY_CONTAINS(refusal("a.pth", "output: {metadata: {by: me}}"), "holds no metadata");
        VERIFY_CONTAINS(refusal("a.pth", "output: {config: {by: me}}"), "has no config");
        VERIFY_CONTAINS(refusal("a.pth", "output: {files: {a.txt: b}}"), "a folder of its own");
        VERIFY_CONTAINS(refusal("a.safetensors", "allow: [left_out]\noutput: {values: {epoch: 3}}"),
                        "nothing may be lost");
        VERIFY_CONTAINS(refusal("m-00001-of-00002.safetensors", std::string("allow: [partial]\n") + dropBias),
                        "one shard");
        VERIFY_CONTAINS(refusal("locked.npz", dropBias), "read-only");
        VERIFY_CONTAINS(refusal(cached, dropBias), "the Hub's cache");
        VERIFY_CONTAINS(refusal("link.safetensors", dropBias), "the Hub's cache");
        VERIFY_CONTAINS(refusal("shapes.json", dropBias), "format shapes");

        std::stop_source stop;
        Context stopping{.stop = stop.get_token()};
        stopping.onProgress = [&](std::int64_t, std::int64_t) { stop.request_stop(); };
        QCOMPARE(refusal("a.pth", dropBias, stopping), "cancelled");
        QVERIFY(QDir(folder.path()).entryList({".t*"}, QDir::Hidden | QDir::AllEntries).isEmpty());
    }
};

QTEST_MAIN(ViewerTest)
#include "viewer_test.moc"
