#include "widgets/viewer/one_tree.h"

#include "widgets/common/actions.h"
#include "widgets/document/document.h"
#include "widgets/map/key_pane.h"
#include "widgets/map/key_view.h"
#include "widgets/map/link_gutter.h"
#include "widgets/map/map_view.h"

namespace tensorgraft {

OneTree::OneTree(Document &document, MapView &map)
    : QObject(&map), m_document(document), m_map(map),
      m_original(makeAction(this, tr("Show the Ori&ginal"), Qt::Key_F4, [this] { arrange(); }))
{
    m_original->setCheckable(true);
    m_original->setEnabled(false);
    connect(&map, &MapView::currentChanged, this, &OneTree::arrange);
    connect(&map.view(Side::Source), &KeyView::picked, this, [this] {
        if (m_isAlone && m_map.view(Side::Source).currentId() > 0)
            m_original->trigger();
    });
}

void OneTree::arrange()
{
    const bool isOneFile = m_document.mapping() && m_document.mapping()->isOneFile();
    m_original->setEnabled(isOneFile);
    KeyView &source = m_map.view(Side::Source);
    const auto &wanted = source.keys().filter().statuses;
    const bool isAlone = isOneFile && !m_original->isChecked() &&
                         !wanted[static_cast<std::size_t>(Status::Ignored)] &&
                         !wanted[static_cast<std::size_t>(Status::Unused)];
    if (std::exchange(m_isAlone, isAlone) == isAlone)
        return;
    KeyView &output = m_map.view(Side::Target);
    if (isAlone && source.hasFocus())
        output.setFocus();
    source.parentWidget()->setVisible(!isAlone);
    for (QObject *child : m_map.children()) {
        if (auto *gutter = dynamic_cast<LinkGutter *>(child))
            gutter->setVisible(!isAlone);
    }
    dynamic_cast<KeyPane &>(*output.parentWidget()).setAlone(isAlone);
    // No command may act on a selection that is out of sight.
    if (isAlone && source.currentId() > 0)
        source.clearSelection();
}

} // namespace tensorgraft
