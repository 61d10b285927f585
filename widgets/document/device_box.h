#pragma once

class QComboBox;

namespace tensorgraft {

class Document;

/// Fills a combo box with the devices, and has it show and set the document's.
void bindDeviceBox(QComboBox *box, Document &document);

} // namespace tensorgraft
