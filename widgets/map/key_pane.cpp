#include "widgets/map/key_pane.h"

#include "core/edit/root_change.h"
#include "widgets/common/actions.h"
#include "widgets/common/plain_text.h"
#include "widgets/common/theme.h"
#include "widgets/document/document.h"
#include "widgets/document/file_name.h"
#include "widgets/map/key_view.h"
#include "widgets/map/status_style.h"

#include <QBoxLayout>
#include <QComboBox>
#include <QLabel>
#include <QMouseEvent>
#include <QPainter>
#include <QScrollBar>
#include <QToolButton>

namespace tensorgraft {
namespace {

/// Stands in for the view's own scroll bar, so that it can be on the side away from the links.
class OverviewBar : public QAbstractSlider {
public:
    explicit OverviewBar(KeyView &view) : m_view(view)
    {
        setAccessibleName(view.accessibleName() + tr(" overview"));
        setFixedWidth(13);
        setInvertedControls(true);
        setFocusPolicy(Qt::NoFocus);
        view.setVerticalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
        const QScrollBar *own = view.verticalScrollBar();
        setRange(0, 0);
        connect(own, &QScrollBar::rangeChanged, this, &QAbstractSlider::setRange);
        connect(own, &QScrollBar::valueChanged, this, &QAbstractSlider::setValue);
        connect(this, &QAbstractSlider::valueChanged, own, &QScrollBar::setValue);
        connect(&view, &KeyView::rowsMoved, this, qOverload<>(&QWidget::update));
    }

protected:
    void paintEvent(QPaintEvent * /*event*/) override
    {
        QPainter painter(this);
        const std::vector<int> rows = m_view.reachableRows();
        std::vector<Status> gravest(height());
        for (std::size_t row = 0; row < rows.size(); ++row) {
            if (m_view.isOpen(rows[row]))
                continue;
            const int first = static_cast<int>(top() + row * rowHeight());
            const int end = std::max(first + 2, static_cast<int>(top() + (row + 1) * rowHeight()) - 1);
            for (int y = first; y < std::min(end, height()); ++y)
                gravest[y] = std::max(gravest[y], m_view.keys().mapped().rows[rows[row]].status);
        }
        for (int y = 0; y < height(); ++y) {
            if (gravest[y] >= Status::Suggested)
                painter.fillRect(5, y, 3, 1, colorOf(gravest[y]));
        }
        if (maximum() == 0)
            return;
        painter.setRenderHint(QPainter::Antialiasing);
        painter.setPen(Qt::NoPen);
        painter.setBrush(withAlpha(palette().text().color(), 55));
        painter.drawRoundedRect(handle(), 4, 4);
    }

    void mousePressEvent(QMouseEvent *event) override
    {
        const double y = event->position().y();
        m_grip = y >= handle().top() && y <= handle().bottom() ? y - handle().top() : handle().height() / 2;
        mouseMoveEvent(event);
    }

    void mouseMoveEvent(QMouseEvent *event) override
    {
        setValue(qRound((event->position().y() - m_grip - top()) / std::max(travel(), 1.0) * maximum()));
    }

private:
    int top() const { return m_view.viewport()->y(); }
    int page() const { return std::max(m_view.verticalScrollBar()->pageStep(), 1); }
    double rowHeight() const
    {
        return maximum() == 0 ? m_view.sizeHintForRow(0)
                              : static_cast<double>(height() - top()) / (maximum() + page());
    }
    double handleHeight() const { return std::max(page() * rowHeight(), 20.0); }
    double travel() const { return height() - top() - handleHeight(); }
    QRectF handle() const
    {
        return {2, top() + travel() * value() / std::max(maximum(), 1), width() - 4.0, handleHeight()};
    }

    KeyView &m_view;
    double m_grip = 0;
};

QString rootName(const std::string &root)
{
    return root == wholeFile ? KeyPane::tr("whole file") : displayText(root);
}

} // namespace

KeyPane::KeyPane(Document &document, Side side, QAction *open, QWidget *parent)
    : QWidget(parent), m_document(document), m_side(side), m_view(new KeyView(side)), m_role(boldLabel()),
      m_file(plainLabel()), m_rootLabel(faintLabel(tr("Root"))), m_root(new QComboBox)
{
    m_file->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);

    m_root->setToolTip(tr("The part of the file that holds the weights"));
    m_root->setSizeAdjustPolicy(QComboBox::AdjustToContents);
    m_root->setMaximumWidth(160);

    auto *title = new QHBoxLayout;
    title->setContentsMargins(side == Side::Source ? 16 : 3, 2, side == Side::Source ? 0 : 13, 2);
    title->setSpacing(6);
    title->addWidget(m_role);
    title->addWidget(m_file, 1);
    title->addWidget(m_rootLabel);
    title->addWidget(m_root);
    title->addWidget(buttonFor(open));
    title->addStrut(m_root->sizeHint().height());
    auto *body = new QBoxLayout(side == Side::Source ? QBoxLayout::RightToLeft : QBoxLayout::LeftToRight);
    body->addWidget(m_view);
    body->addWidget(new OverviewBar(*m_view));
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->setSpacing(0);
    layout->addLayout(title);
    layout->addLayout(body);

    connect(&document, &Document::mappingChanged, this, &KeyPane::showFile);
    connect(m_root, &QComboBox::activated, this, [this] { chooseRoot(m_root->currentData().toString()); });
    setAlone(false);
}

void KeyPane::setAlone(bool isAlone)
{
    m_side = isAlone ? Side::Source : m_view->keys().side();
    const QString name = m_side == Side::Source ? tr("Source") : tr("Target");
    m_file->setAccessibleName(name + tr(" file"));
    m_root->setAccessibleName(name + tr(" root"));
    for (const int column : {KeyModel::ParametersColumn, KeyModel::SizeColumn}) {
        m_view->setColumnHidden(column, !isAlone);
        m_view->setColumnWidth(column, fontMetrics().horizontalAdvance("000.0 MB each") + 16);
    }
    showFile();
}

void KeyPane::showFile()
{
    const MappedPlanPtr &mapping = m_document.mapping();
    if (!mapping)
        return;
    const bool isOutput = m_side == Side::Target && !mapping->hasTarget();
    m_role->setText(isOutput ? tr("Output") : m_side == Side::Source ? tr("Source") : tr("Target"));
    m_file->setForegroundRole(isOutput ? QPalette::PlaceholderText : QPalette::WindowText);
    m_root->clear();
    if (isOutput) {
        m_file->setText(tr("as it would be saved"));
        m_file->setToolTip({});
    } else if (m_side == Side::Source && mapping->request.sources.size() > 1) {
        QStringList names;
        QStringList paths;
        for (const PlanSource &source : mapping->request.sources) {
            names << fileNameOf(*source.checkpoint);
            paths << displayText(source.checkpoint->path());
        }
        m_role->setText(tr("Sources"));
        m_file->setText(names.join(" + "));
        m_file->setToolTip(plainToolTip(paths.join('\n')));
    } else {
        const Rooted &rooted = m_side == Side::Source ? mapping->plan.source : *mapping->plan.target;
        const Checkpoint &file = *rooted.checkpoint();
        m_file->setText(fileNameOf(file));
        m_file->setToolTip(plainToolTip(displayText(file.path() + " (" + file.contents().format + ')')));
        std::vector<std::string> roots = rooted.otherRoots();
        roots.insert(roots.begin(), rooted.root());
        if (std::ranges::count(roots, wholeFile) == 0)
            roots.emplace_back(wholeFile);
        for (const std::string &root : roots)
            m_root->addItem(rootName(root), QString::fromStdString(root));
    }
    m_root->setVisible(m_root->count() > 1);
    m_rootLabel->setVisible(m_root->count() > 1);
}

void KeyPane::chooseRoot(const QString &root)
{
    m_document.edit(tr("Change Root"), [side = m_side, root](const PlanRequest &request) {
        return changeRoot(request, side == Side::Source ? RootOf::Source : RootOf::Target,
                          root.toStdString());
    });
}

} // namespace tensorgraft
