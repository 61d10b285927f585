#include "widgets/verify/python_setting.h"

#include "core/jobs/model_options.h"

#include <QSettings>

namespace tensorgraft {
namespace {

const char *const pythonKey = "python";

} // namespace

QString rememberedPython()
{
    return QSettings().value(pythonKey).toString();
}

void rememberPython(const QString &python)
{
    QSettings().setValue(pythonKey, python);
}

QString suggestedPython()
{
    const QString remembered = rememberedPython();
    return remembered.isEmpty() ? QString::fromStdString(ModelOptions().python) : remembered;
}

} // namespace tensorgraft
