#pragma once

#include "widgets/plots/surface.h"

#include <QWidget>

class QBoxLayout;

namespace tensorgraft {

class HeatmapRow;

/// Up to three tensors as pictures, under a row of tools. It takes the inspector's place while it has any.
class SideBySide : public QWidget {
    Q_OBJECT

public:
    bool hasContent() const { return m_hasContent; }

    QSize sizeHint() const override { return {900, 300}; }

signals:
    void contentChanged();

protected:
    struct Shown {
        QString title;
        TensorPtr tensor;
        Surface::Scale scale = Surface::Scale::Shared;
    };

    SideBySide();

    /// Above the pictures.
    QBoxLayout &header() const { return *m_header; }
    /// None ends the content.
    void display(const std::vector<Shown> &tensors, const QString &subject = {},
                 const std::string &device = "auto");

private:
    QBoxLayout *m_header;
    HeatmapRow *m_row;
    bool m_hasContent = false;
};

} // namespace tensorgraft
