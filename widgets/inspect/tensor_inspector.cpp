#include "widgets/inspect/tensor_inspector.h"

namespace tensorgraft {

TensorInspector::TensorInspector(QWidget *parent) : QWidget(parent) {}

void TensorInspector::show(const InspectedTensors &tensors)
{
    m_tensors = tensors;
}

} // namespace tensorgraft
