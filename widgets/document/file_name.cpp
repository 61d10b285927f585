#include "widgets/document/file_name.h"

#include "core/checkpoint/checkpoint.h"
#include "widgets/common/plain_text.h"

namespace tensorgraft {

QString fileNameOf(const Checkpoint &checkpoint)
{
    const QString path = QString::fromStdString(checkpoint.path());
    return displayText(path.section('/', -1, -1, QString::SectionSkipEmpty).toStdString());
}

} // namespace tensorgraft
