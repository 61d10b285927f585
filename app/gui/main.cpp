#include "core/base/installation.h"
#include "core/base/text.h"
#include "core/recipe/edit_recipe.h"
#include "core/recipe/parse_setting.h"
#include "widgets/common/file_dialogs.h"
#include "widgets/common/theme.h"
#include "widgets/document/document.h"
#include "widgets/window/main_window.h"
#include "widgets/window/workspace.h"

#include <QApplication>
#include <QCommandLineParser>

#include <cstdio>

namespace tensorgraft {
namespace {

constexpr int badUsage = 2;

[[noreturn]] void refuse(const QString &cause)
{
    std::fprintf(stderr, "tensorgraft: %s\n", printable(cause.toStdString()).c_str());
    std::_Exit(badUsage);
}

[[noreturn]] void refuseWithoutDisplay()
{
    refuse(
        "there is no display to open the window on; the command line needs none: see `tensorgraft --help`");
}

/// Qt aborts when it cannot reach a display, after advice about its plug-ins.
void onStartupMessage(QtMsgType type, const QMessageLogContext & /*context*/, const QString &message)
{
    if (type == QtFatalMsg)
        refuseWithoutDisplay();
    if (type != QtInfoMsg && !message.contains("connect to display"))
        std::fprintf(stderr, "%s\n", qPrintable(message));
}

void parseArguments(QCommandLineParser &parser, const QStringList &arguments)
{
    parser.addOptions({{"recipe", "A recipe file, or the name of a built-in one.", "R"},
                       {"root", "The part of the source that holds the weights.", "P"},
                       {"target-root", "The same for the target.", "P"},
                       {"set", "Sets one of the recipe's params; V is YAML.", "K=V"},
                       {"variant", "Picks among a folder's weights, such as fp16.", "V"},
                       {{"h", "help"}, "Shows this."}});
    parser.addPositionalArgument("SOURCE", "The checkpoint to inspect, edit or convert.", "[SOURCE");
    parser.addPositionalArgument("TARGET", "The checkpoint to fill or compare with.", "[TARGET]]");
    if (!parser.parse(arguments))
        refuse(parser.errorText() + " See `tensorgraft --help`.");
    const QStringList files = parser.positionalArguments();
    const auto recipes = std::ranges::count_if(files, isRecipePath);
    if (files.size() - recipes > 2 || recipes + parser.values("recipe").size() > 1)
        refuse("the window takes a source, a target and a recipe at most");
    try {
        for (const QString &setting : parser.values("set"))
            parseSetting(setting.toStdString());
    } catch (const Error &error) {
        refuse(error.what());
    }
}

/// Options go into the recipe's text, so that the saved recipe replays without them.
Recipe withOptions(Recipe recipe, const QString &root, const QString &targetRoot, const QStringList &settings)
{
    if (!root.isEmpty())
        recipe = setField(recipe, {"source", "root"}, root.toStdString());
    if (!targetRoot.isEmpty())
        recipe = setField(recipe, {"target", "root"}, targetRoot.toStdString());
    for (const QString &setting : settings) {
        const auto [name, value] = parseSetting(setting.toStdString());
        if (std::ranges::count(recipe.params, name, &Setting::name) == 0)
            throw Error("the recipe has no param '" + name + "'");
        recipe = setField(recipe, {"params", name}, value);
    }
    return recipe;
}

void openArguments(Document &document, const QCommandLineParser &parser)
{
    QStringList recipes = parser.values("recipe");
    QStringList files;
    for (const QString &path : parser.positionalArguments())
        (isRecipePath(path) ? recipes : files) << path;
    for (int i = 0; i < files.size(); ++i)
        document.open(i == 0 ? Side::Source : Side::Target, files[i], parser.value("variant"));
    if (!recipes.isEmpty())
        document.openRecipe(recipes.front());
    if (parser.isSet("root") || parser.isSet("target-root") || parser.isSet("set")) {
        document.edit("Command-Line Options",
                      [root = parser.value("root"), targetRoot = parser.value("target-root"),
                       settings = parser.values("set")](const PlanRequest &request) {
                          return withOptions(request.recipe, root, targetRoot, settings);
                      });
    }
}

int run(int argc, char **argv)
{
    QStringList arguments;
    for (char *argument : std::span(argv, argc))
        arguments << QString::fromUtf8(argument);
    QCommandLineParser parser;
    parseArguments(parser, arguments);
    if (parser.isSet("help")) {
        const QCoreApplication withoutDisplay(argc, argv);
        parser.showHelp();
    }
    if (std::ranges::all_of(std::array{"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"},
                            qEnvironmentVariableIsEmpty))
        refuseWithoutDisplay();

    // Qt must not take a file's name for one of its own options.
    int qtArgumentCount = 1;
    qInstallMessageHandler(onStartupMessage);
    const QApplication application(qtArgumentCount, argv);
    qInstallMessageHandler(nullptr);
    QApplication::setOrganizationName("tensorgraft");
    QApplication::setApplicationName("tensorgraft");
    QApplication::setDesktopFileName("org.tensorgraft.Tensorgraft");
    QApplication::setWindowIcon(QIcon(QString::fromStdString(resourcePath("icons/tensorgraft.svg"))));
    applyTheme(chosenTheme());

    MainWindow window;
    openArguments(window.workspace().document(), parser);
    window.show();
    return QApplication::exec();
}

} // namespace
} // namespace tensorgraft

int main(int argc, char **argv)
{
    return tensorgraft::run(argc, argv);
}
