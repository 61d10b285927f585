#include "widgets/compare/compare_view.h"

namespace tensorgraft {

CompareView::CompareView(QWidget *parent) : QWidget(parent) {}

void CompareView::compare(const PlanRequest &request, const std::string &device)
{
    m_request = request;
    m_device = device;
}

} // namespace tensorgraft
