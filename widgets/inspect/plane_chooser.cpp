#include "widgets/inspect/plane_chooser.h"

#include "widgets/common/plain_text.h"

#include <QComboBox>
#include <QHBoxLayout>
#include <QLabel>
#include <QSpinBox>

namespace tensorgraft {

PlaneChooser::PlaneChooser(QWidget *parent) : QWidget(parent)
{
    (new QHBoxLayout(this))->setContentsMargins({});
    m_rows = addAxisBox(tr("Rows"), &Plane::rowAxis, &Plane::columnAxis);
    m_columns = addAxisBox(tr("Columns"), &Plane::columnAxis, &Plane::rowAxis);
}

QComboBox *PlaneChooser::addAxisBox(const QString &label, std::optional<std::size_t> Plane::*own,
                                    std::optional<std::size_t> Plane::*other)
{
    auto *box = new QComboBox;
    box->setAccessibleName(label);
    box->setSizeAdjustPolicy(QComboBox::AdjustToContents);
    layout()->addWidget(plainLabel(label));
    layout()->addWidget(box);
    connect(box, &QComboBox::activated, this, [this, own, other](int axis) {
        if (m_plane.*other == static_cast<std::size_t>(axis))
            m_plane.*other = m_plane.*own;
        m_plane.*own = axis;
        updateControls();
        emit planeChanged();
    });
    return box;
}

void PlaneChooser::setShape(const Shape &shape, bool keepPlane)
{
    if (shape == m_shape)
        return;
    m_plane = keepPlane ? m_plane.fittedTo(shape) : Plane::defaultFor(shape);
    m_shape = shape;
    for (QComboBox *box : {m_rows, m_columns}) {
        box->clear();
        for (std::size_t axis = 0; axis < shape.size(); ++axis)
            box->addItem(tr("axis %1 (%2)").arg(axis).arg(shape[axis]));
    }
    for (std::size_t axis = m_positions.size(); axis < shape.size(); ++axis) {
        QSpinBox *box = m_positions.emplace_back(new QSpinBox);
        box->setPrefix(tr("axis %1: ").arg(axis));
        box->setAccessibleName(tr("Position on axis %1").arg(axis));
        box->setKeyboardTracking(false);
        layout()->addWidget(box);
        connect(box, &QSpinBox::valueChanged, this, [this, axis](int position) {
            m_plane.index[axis] = position;
            emit planeChanged();
        });
    }
    updateControls();
}

void PlaneChooser::updateControls()
{
    m_rows->setCurrentIndex(static_cast<int>(m_plane.rowAxis.value_or(-1)));
    m_columns->setCurrentIndex(static_cast<int>(m_plane.columnAxis.value_or(-1)));
    for (std::size_t axis = 0; axis < m_positions.size(); ++axis) {
        QSpinBox *box = m_positions[axis];
        const bool steps = axis < m_shape.size() && m_shape[axis] > 1 && axis != m_plane.rowAxis &&
                           axis != m_plane.columnAxis;
        box->setVisible(steps);
        if (steps) {
            const QSignalBlocker blocker(box);
            box->setMaximum(static_cast<int>(std::min<std::int64_t>(m_shape[axis] - 1, INT_MAX)));
            box->setValue(static_cast<int>(m_plane.index[axis]));
        }
    }
}

QString indexText(const Shape &index)
{
    return QString::fromStdString(formatShape(index));
}

} // namespace tensorgraft
