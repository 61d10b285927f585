#pragma once

#include "widgets/jobs/job_runner.h"
#include "widgets/plots/heatmap.h"

#include <QTimer>

class QLabel;

namespace tensorgraft {

struct HeatmapSource {
    QString title;
    /// Runs on a worker. The message of an Error that it throws is shown in place of the picture.
    std::function<Surface(const Context &)> make;
    /// Where LibTorch computes.
    std::string device = "auto";
    /// Keeps it out of the range that its row shares.
    bool hasOwnScale = false;
};

/// A heatmap with its title and read-out. Reads the surface on a worker, and again where the user zooms in.
class HeatmapPanel : public QWidget {
    Q_OBJECT

public:
    explicit HeatmapPanel(QWidget *parent = nullptr);

    void display(const HeatmapSource &source);
    void clear();
    Heatmap *heatmap() const { return m_heatmap; }
    bool hasOwnScale() const { return m_hasOwnScale; }

    void setView(const QRectF &view);
    void setRange(const ValueRange &range);
    /// Reads out the cell at a point of the heatmap, or without one shows the caption.
    void pointAt(const std::optional<QPointF> &point);

signals:
    void drawingChanged();

private:
    QSize cellsThatFit() const;
    void refine();
    void draw(std::shared_ptr<const Drawing> drawing);
    QString caption() const;

    QLabel *m_title;
    Heatmap *m_heatmap;
    QLabel *m_footer;
    std::string m_device;
    bool m_hasOwnScale = false;
    std::optional<QPointF> m_point;
    /// The whole surface, to show at once while a part is read. Null until the source has been read.
    std::shared_ptr<const Drawing> m_overview;
    QSize m_overviewCells;
    QTimer m_refineSoon;
    QTimer m_giveUpOldPicture;
    JobRunner m_runner;
};

} // namespace tensorgraft
