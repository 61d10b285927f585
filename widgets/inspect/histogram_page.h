#pragma once

#include "widgets/inspect/inspector_page.h"

namespace tensorgraft {

class HistogramView;

class HistogramPage : public InspectorPage {
    Q_OBJECT

public:
    HistogramPage();

    QString name() const override { return tr("Histogram"); }

private:
    void refresh() override;

    HistogramView *m_view;
};

} // namespace tensorgraft
