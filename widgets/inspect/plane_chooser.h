#pragma once

#include "core/stats/plane.h"

#include <QWidget>

class QComboBox;
class QSpinBox;

namespace tensorgraft {

/// Picks the two axes of a slice, and steps through the others.
class PlaneChooser : public QWidget {
    Q_OBJECT

public:
    explicit PlaneChooser(QWidget *parent = nullptr);

    /// Keeps the plane when the shape stays, or when `keepPlane` is set and the rank does. Emits nothing.
    void setShape(const Shape &shape, bool keepPlane);
    const Plane &plane() const { return m_plane; }

signals:
    void planeChanged();

private:
    QComboBox *addAxisBox(const QString &label, std::optional<std::size_t> Plane::*own,
                          std::optional<std::size_t> Plane::*other);
    void updateControls();

    Shape m_shape;
    Plane m_plane;
    QComboBox *m_rows;
    QComboBox *m_columns;
    /// One for each axis.
    std::vector<QSpinBox *> m_positions;
};

/// "[0, 17, 3]".
QString indexText(const Shape &index);

} // namespace tensorgraft
