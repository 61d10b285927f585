#pragma once

#include <QWidget>

#include <vector>

namespace tensorgraft {

/// Numbers that are not negative, by their position. Zooming in fits the vertical axis to those in sight, and
/// the pointer reads one out.
class SeriesPlot : public QWidget {
public:
    enum class Look {
        /// Bars from position 0, on a linear axis.
        Bars,
        /// Dots from position 1, on a logarithmic axis.
        Spectrum,
    };

    /// `noun` names a position in the read-out: "Row".
    SeriesPlot(const QString &name, const QString &noun, Look look, QWidget *parent = nullptr);

    /// The first `marked` stand out.
    void display(const std::vector<double> &values, std::size_t marked = 0);
    /// In place of the plot.
    void setMessage(const QString &message);
    std::vector<double> values() const;

private:
    class Canvas;

    Canvas *m_canvas;
};

} // namespace tensorgraft
