#pragma once

#include "core/base/value.h"
#include "widgets/inspect/inspector_page.h"

#include <array>

class QLabel;
class QTableView;

namespace tensorgraft {

class PlaneChooser;
class ValueModel;

/// A slice of each tensor, in numbers. The tables scroll together.
class ValuesPage : public InspectorPage {
    Q_OBJECT

public:
    explicit ValuesPage(const PlaneChooser *chooser);

    QString name() const override { return tr("Values"); }
    void goTo(std::size_t tensor, const Shape &index);

signals:
    void cellEdited(const tensorgraft::Shape &index, const tensorgraft::Value &value);

private:
    struct Panel {
        QWidget *frame = nullptr;
        QLabel *title = nullptr;
        QTableView *table = nullptr;
        ValueModel *model = nullptr;
        QLabel *footer = nullptr;
    };

    Panel makePanel();
    void refresh() override;

    const PlaneChooser *m_chooser;
    std::array<Panel, 3> m_panels;
};

} // namespace tensorgraft
