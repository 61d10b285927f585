#include "widgets/compare/compare_view.h"

#include "widgets/common/plain_text.h"
#include "widgets/compare/compare_bar.h"
#include "widgets/compare/comparison.h"
#include "widgets/compare/diff_style.h"
#include "widgets/compare/diff_tree_model.h"
#include "widgets/compare/extract_dialog.h"
#include "widgets/compare/most_changed.h"
#include "widgets/compare/overview.h"
#include "widgets/compare/pair_view.h"

#include <QBoxLayout>
#include <QHeaderView>
#include <QLabel>
#include <QSplitter>
#include <QStackedLayout>
#include <QTabWidget>
#include <QTableWidget>
#include <QTreeView>

namespace tensorgraft {
namespace {

constexpr int largestTreeToOpen = 3000;
/// In digits. In a narrower view it is a tab, so that the lists keep their columns.
constexpr int narrowestWithOverviewBeside = 170;
constexpr int rowsOpenAtFirst = 40;
constexpr std::ptrdiff_t mostValuesShown = 1000;

QSplitter *split(Qt::Orientation orientation, QWidget *first, QWidget *second, int firstPercent)
{
    auto *splitter = new QSplitter(orientation);
    splitter->addWidget(first);
    splitter->addWidget(second);
    splitter->setChildrenCollapsible(false);
    splitter->setSizes({100 * firstPercent, 100 * (100 - firstPercent)});
    splitter->setStretchFactor(0, 1);
    splitter->setStretchFactor(1, 1);
    return splitter;
}

} // namespace

CompareView::CompareView(QWidget *parent)
    : QWidget(parent), m_comparison(new Comparison(this)), m_bar(new CompareBar(m_comparison)),
      m_filter(new DiffTreeFilter(m_comparison, this)), m_tree(new QTreeView),
      m_mostChanged(new MostChangedModel(m_comparison, this)), m_mostChangedList(new QTreeView),
      m_overview(new Overview(m_comparison)), m_values(new QTableWidget(0, 3)), m_lists(new QTabWidget),
      m_pairView(new PairView(m_comparison)), m_emptyOrFull(new QStackedLayout(this))
{
    setUpTree();
    setUpMostChanged();
    m_values->setAccessibleName(tr("Plain values that differ"));
    m_values->setHorizontalHeaderLabels({tr("Key"), "A", "B"});
    m_values->horizontalHeader()->setSectionResizeMode(QHeaderView::Stretch);
    m_values->verticalHeader()->hide();
    m_values->verticalHeader()->setDefaultSectionSize(fontMetrics().height() + 4);
    m_values->setEditTriggers(QAbstractItemView::NoEditTriggers);
    m_values->setTabKeyNavigation(false);
    m_values->setWordWrap(false);
    m_values->setFrameShape(QFrame::NoFrame);
    m_lists->setAccessibleName(tr("Lists"));
    m_lists->addTab(m_tree, tr("All Keys"));
    m_lists->addTab(m_mostChangedList, tr("Most Changed"));
    m_lists->addTab(m_values, {});
    m_lists->setCornerWidget(m_bar->filterBox());
    m_upperPanes = split(Qt::Horizontal, m_lists, m_overview, 62);

    m_emptyOrFull->addWidget(
        hintLabel(tr("Open two checkpoints to compare them. The source is A, and the target is B.")));
    auto *full = new QWidget;
    auto *layout = new QVBoxLayout(full);
    layout->setContentsMargins(6, 6, 6, 4);
    layout->addWidget(m_bar);
    layout->addWidget(split(Qt::Vertical, m_upperPanes, m_pairView, 48), 1);
    m_emptyOrFull->addWidget(full);
    setFocusProxy(m_tree);

    connect(m_bar, &CompareBar::restartRequested, this, &CompareView::restart);
    connect(m_bar, &CompareBar::filterChanged, this, [this](bool differencesOnly, const QString &search) {
        m_filter->setFilter(differencesOnly, search);
        m_mostChanged->setSearch(search);
        if ((differencesOnly || !search.isEmpty()) && m_comparison->files() &&
            m_comparison->files()->tree.size() <= largestTreeToOpen)
            m_tree->expandAll();
    });
    connect(m_bar, &CompareBar::searchLeft, this, &CompareView::leaveSearch);
    connect(m_comparison, &Comparison::reset, this, &CompareView::showNewKeys);
    connect(m_comparison, &Comparison::pairsCompared, this, &CompareView::showResults);
    connect(m_comparison, &Comparison::stateChanged, this, [this] {
        if (!m_pair && !isComparing() && m_comparison->files())
            selectMostTelling();
        m_pairView->display(m_pair, m_device);
    });
    connect(m_overview, &Overview::pairChosen, this, &CompareView::selectPair);
    connect(m_pairView, &PairView::mendRequested, this, &CompareView::mendRequested);
    connect(m_pairView, &PairView::extractionRequested, this, &CompareView::extractAdapter);
}

void CompareView::setUpTree()
{
    m_tree->setAccessibleName(tr("Compared tensors"));
    m_tree->setModel(m_filter);
    m_tree->setFrameShape(QFrame::NoFrame);
    m_tree->setUniformRowHeights(true);
    m_tree->setAllColumnsShowFocus(true);
    m_tree->setIndentation(14);
    m_tree->sortByColumn(DiffTreeModel::KeyColumn, Qt::AscendingOrder);
    m_tree->setSortingEnabled(true);
    const int digit = fontMetrics().horizontalAdvance('0');
    int column = 0;
    for (const int digits : {31, 11, 11, 11, 9, 27})
        m_tree->setColumnWidth(column++, digits * digit);
    // What tells most comes first, for a narrow window.
    m_tree->header()->moveSection(DiffTreeModel::RelativeColumn, 2);
    m_tree->header()->moveSection(DiffTreeModel::RemarkColumn, 3);
    connect(m_tree->selectionModel(), &QItemSelectionModel::selectionChanged, this,
            [this](const QItemSelection &selected) {
                // A row that a filter hides stays on show below.
                if (!selected.isEmpty())
                    showPair(m_comparison->files()
                                 ->rows[selected.first().topLeft().data(DiffTreeModel::IdRole).toInt()]
                                 .pair);
            });
}

void CompareView::setUpMostChanged()
{
    m_mostChangedList->setAccessibleName(tr("Most changed tensors"));
    m_mostChangedList->setModel(m_mostChanged);
    m_mostChangedList->setFrameShape(QFrame::NoFrame);
    m_mostChangedList->setUniformRowHeights(true);
    m_mostChangedList->setAllColumnsShowFocus(true);
    m_mostChangedList->setRootIsDecorated(false);
    m_mostChangedList->setTextElideMode(Qt::ElideMiddle);
    const int digit = fontMetrics().horizontalAdvance('0');
    int column = 0;
    for (const int digits : {50, 11, 12})
        m_mostChangedList->setColumnWidth(column++, digits * digit);
    connect(m_mostChanged, &MostChangedModel::modelReset, this, &CompareView::markInMostChanged);
    connect(m_mostChangedList->selectionModel(), &QItemSelectionModel::selectionChanged, this,
            [this](const QItemSelection &selected) {
                if (!selected.isEmpty() && m_mostChanged->pairAt(selected.first().top()) != m_pair)
                    selectPair(m_mostChanged->pairAt(selected.first().top()));
            });
}

void CompareView::markInMostChanged()
{
    m_mostChangedList->selectionModel()->setCurrentIndex(
        m_mostChanged->indexOf(m_pair), QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
}

/// To the first tensor that was found.
void CompareView::leaveSearch()
{
    QTreeView *list = m_lists->currentWidget() == m_mostChangedList ? m_mostChangedList : m_tree;
    QModelIndex first = list->model()->index(0, 0);
    if (!first.isValid())
        return;
    while (list->model()->rowCount(first) > 0)
        first = list->model()->index(0, 0, first);
    m_lists->setCurrentWidget(list);
    list->setCurrentIndex(first);
    list->scrollTo(first);
    list->setFocus();
}

void CompareView::extractAdapter()
{
    const jobs::LoraExtractRequest request{
        .base = m_request.sources.front(), .tuned = {m_request.target}, .rank = m_comparison->adapterRank()};
    (new ExtractDialog(request, m_device, this))->open();
}

void CompareView::resizeEvent(QResizeEvent * /*event*/)
{
    const bool isWide = width() >= narrowestWithOverviewBeside * fontMetrics().horizontalAdvance('0');
    if (isWide == (m_lists->indexOf(m_overview) < 0))
        return;
    if (isWide) {
        m_upperPanes->addWidget(m_overview);
        m_overview->show();
        m_upperPanes->setSizes({6200, 3800});
    } else {
        m_lists->insertTab(2, m_overview, tr("Overview"));
    }
}

void CompareView::compare(const PlanRequest &request, const std::string &device)
{
    m_request = request;
    m_device = device;
    m_isStale = true;
    if (isVisible())
        restart();
    else
        m_comparison->stop();
}

void CompareView::selectKey(const std::string &key)
{
    const auto &files = m_comparison->files();
    if (const int id = files ? files->tree.findLeaf(key) : -1; id >= 0)
        selectPair(*files->rows[id].pair);
}

bool CompareView::isComparing() const
{
    return m_comparison->isRunning();
}

void CompareView::showEvent(QShowEvent * /*event*/)
{
    if (m_isStale)
        restart();
}

void CompareView::restart()
{
    m_isStale = false;
    const bool hasBoth = !m_request.sources.empty() && m_request.target;
    m_emptyOrFull->setCurrentIndex(hasBoth ? 1 : 0);
    if (hasBoth)
        m_comparison->start(m_request, m_bar->tolerance(), m_device);
    else
        m_comparison->clear();
}

void CompareView::showNewKeys()
{
    m_pair.reset();
    showValues();
    openTopRows();
    selectKey(m_selectedKey);
    m_pairView->display(m_pair, m_device);
}

/// Level by level, while they fit.
void CompareView::openTopRows()
{
    std::vector<QModelIndex> open = {QModelIndex()};
    int rows = m_filter->rowCount();
    for (std::size_t next = 0; next < open.size() && rows < rowsOpenAtFirst; ++next) {
        for (int row = 0; row < m_filter->rowCount(open[next]); ++row) {
            const QModelIndex index = m_filter->index(row, 0, open[next]);
            const int id = index.data(DiffTreeModel::IdRole).toInt();
            const auto children = static_cast<int>(m_comparison->files()->rows[id].children.size());
            if (children == 0 || rows + children > rowsOpenAtFirst)
                continue;
            rows += children;
            m_tree->expand(open.emplace_back(index));
        }
    }
}

void CompareView::showValues()
{
    const auto &files = m_comparison->files();
    const std::ptrdiff_t count = files ? std::ssize(files->values) : 0;
    m_lists->setTabText(m_lists->indexOf(m_values), tr("Values (%L1)").arg(count));
    m_lists->setTabVisible(m_lists->indexOf(m_values), count > 0);
    m_values->setRowCount(static_cast<int>(std::min(count, mostValuesShown)));
    for (int row = 0; row < m_values->rowCount(); ++row) {
        const ValueChange &change = files->values[row];
        int column = 0;
        for (const std::string &text :
             {change.key, change.a ? describe(*change.a) : "", change.b ? describe(*change.b) : ""}) {
            auto *item = new QTableWidgetItem(displayText(text));
            item->setToolTip(plainToolTip(item->text()));
            m_values->setItem(row, column++, item);
        }
    }
}

void CompareView::showResults(const std::vector<std::size_t> &pairs)
{
    if (m_pair && std::ranges::count(pairs, *m_pair) > 0)
        m_pairView->display(m_pair, m_device);
}

/// The first that can be mended, or else the one that changed most.
void CompareView::selectMostTelling()
{
    std::optional<std::size_t> best;
    double largest = 0;
    for (std::size_t pair = 0; pair < m_comparison->files()->pairs.size(); ++pair) {
        const TensorDiff *diff = m_comparison->diffOf(pair);
        if (!diff || diff->agrees())
            continue;
        const double change = sizeOfChange(m_comparison->summaryOf(m_comparison->files()->leaves[pair]));
        const bool isMendable = diff->explanation && !diff->explanation->isMovement();
        if (isMendable || change > largest) {
            best = pair;
            largest = change;
        }
        if (isMendable)
            break;
    }
    if (best && !m_tree->selectionModel()->hasSelection())
        selectPair(*best);
}

void CompareView::selectPair(std::size_t pair)
{
    const QModelIndex index = m_filter->indexOf(m_comparison->files()->leaves[pair]);
    m_tree->setCurrentIndex(index);
    m_tree->scrollTo(index);
    showPair(pair);
}

void CompareView::showPair(std::optional<std::size_t> pair)
{
    m_pair = pair;
    m_selectedKey = pair ? m_comparison->files()->pairs[*pair].key : std::string();
    m_overview->select(pair);
    markInMostChanged();
    m_pairView->display(pair, m_device);
}

} // namespace tensorgraft
