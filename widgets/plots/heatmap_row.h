#pragma once

#include "widgets/plots/heatmap_panel.h"

#include <array>

namespace tensorgraft {

/// Up to three heatmaps that zoom together and share a colour scale.
class HeatmapRow : public QWidget {
    Q_OBJECT

public:
    explicit HeatmapRow(QWidget *parent = nullptr);

    /// Keeps the zoom as long as `subject` stays the same. Without sources, it stops reading.
    void display(const std::vector<HeatmapSource> &sources, const QString &subject);

signals:
    /// On a double click. The cell is never one of those that stand apart.
    void cellActivated(std::size_t panel, qint64 row, qint64 column);

private:
    void setView(const QRectF &view);
    void pointAt(const std::optional<QPointF> &point);
    ValueRange ownRangeOf(const Drawing &drawing) const;
    void shareRange();

    std::array<HeatmapPanel *, 3> m_panels = {};
    QAction *m_clipOutliers;
    QString m_subject;
};

} // namespace tensorgraft
