#include "widgets/document/device_box.h"

#include "widgets/document/document.h"

#include <QComboBox>

namespace tensorgraft {

void bindDeviceBox(QComboBox *box, Document &document)
{
    box->addItems({"auto", "cpu", "cuda"});
    const auto show = [box, &document] { box->setCurrentText(QString::fromStdString(document.device())); };
    show();
    QObject::connect(&document, &Document::deviceChanged, box, show);
    QObject::connect(box, &QComboBox::textActivated, &document,
                     [&document](const QString &device) { document.setDevice(device.toStdString()); });
}

} // namespace tensorgraft
