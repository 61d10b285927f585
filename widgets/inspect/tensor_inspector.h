#pragma once

#include "core/base/value.h"
#include "widgets/inspect/inspected_tensors.h"

#include <QWidget>

namespace tensorgraft {

/// Statistics, pictures and values of up to three tensors side by side. Reads only on workers.
class TensorInspector : public QWidget {
    Q_OBJECT

public:
    explicit TensorInspector(QWidget *parent = nullptr);

    using QWidget::show;
    /// Cheap, and keeps the page, slice and zoom where they still fit, so call it on every change.
    void show(const InspectedTensors &tensors);

signals:
    /// `index` has one position for each axis. `value` is a number that the tensor's dtype can hold.
    void cellEdited(const tensorgraft::Shape &index, const tensorgraft::Value &value);

private:
    InspectedTensors m_tensors;
};

} // namespace tensorgraft
