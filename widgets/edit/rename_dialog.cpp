#include "widgets/edit/rename_dialog.h"

#include "widgets/common/message_bar.h"
#include "widgets/common/plain_text.h"
#include "widgets/common/row_list.h"

#include <QCheckBox>
#include <QDialogButtonBox>
#include <QFormLayout>
#include <QLineEdit>
#include <QPushButton>
#include <QRegularExpression>

#include <unordered_set>

namespace tensorgraft {
namespace {

using Changes = std::shared_ptr<const std::vector<TensorChange>>;

constexpr std::size_t mostPreviewed = 2000;

Changes renamed(const MappedPlan &mapping, const std::vector<std::string> &keys, const QString &find,
                const QString &replacement, bool isPattern)
{
    const QRegularExpression pattern(isPattern ? find : QString());
    if (!pattern.isValid())
        throw Error(pattern.errorString().toStdString());
    auto changes = std::make_shared<std::vector<TensorChange>>();
    std::unordered_set<std::string_view> vacated;
    for (const std::string &key : find.isEmpty() ? std::span<const std::string>() : keys) {
        const QString old = QString::fromStdString(key);
        const QString fresh =
            isPattern ? QString(old).replace(pattern, replacement) : QString(old).replace(find, replacement);
        if (fresh == old)
            continue;
        if (fresh.isEmpty())
            throw Error(key + " would have no name");
        changes->push_back({key, {fresh.toStdString()}});
        vacated.insert(key);
    }
    std::unordered_set<std::string_view> taken;
    for (const TensorChange &change : *changes) {
        const std::string &key = change.newKeys.front();
        if (!taken.insert(key).second ||
            (mapping.tree(Side::Target).findLeaf(key) >= 0 && !vacated.contains(key)))
            throw Error("two keys would be called " + key);
    }
    return changes;
}

} // namespace

RenameDialog::RenameDialog(MappedPlanPtr mapping, std::vector<std::string> keys, QWidget *parent)
    : QDialog(parent), m_mapping(std::move(mapping)),
      m_keys(std::make_shared<std::vector<std::string>>(std::move(keys))), m_find(new QLineEdit),
      m_replacement(new QLineEdit),
      m_isPattern(new QCheckBox(tr("Regular e&xpression, with \\1 for a group"))),
      m_list(new RowList(tr("Preview"), 1)), m_status(new MessageBar(tr("Rename status"))),
      m_buttons(new QDialogButtonBox(QDialogButtonBox::Ok | QDialogButtonBox::Cancel))
{
    setWindowTitle(tr("Rename in Bulk"));
    resize(620, 460);
    m_find->setAccessibleName(tr("Find"));
    m_replacement->setAccessibleName(tr("Replace with"));
    m_list->setFrameShape(QFrame::StyledPanel);
    m_list->setEmptyText(tr("The keys that change appear here."));
    m_status->reserveLines(1);
    m_buttons->button(QDialogButtonBox::Ok)->setText(tr("Rename"));
    auto *fields = new QFormLayout;
    fields->addRow(tr("&Find"), m_find);
    fields->addRow(tr("&Replace with"), m_replacement);
    fields->addRow(QString(), m_isPattern);
    auto *layout = new QVBoxLayout(this);
    layout->addLayout(fields);
    layout->addWidget(m_list, 1);
    layout->addWidget(m_status);
    layout->addWidget(m_buttons);

    connect(m_find, &QLineEdit::textChanged, this, &RenameDialog::preview);
    connect(m_replacement, &QLineEdit::textChanged, this, &RenameDialog::preview);
    connect(m_isPattern, &QCheckBox::toggled, this, &RenameDialog::preview);
    connect(m_buttons, &QDialogButtonBox::accepted, this, &QDialog::accept);
    connect(m_buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
    preview();
}

void RenameDialog::preview()
{
    m_buttons->button(QDialogButtonBox::Ok)->setEnabled(false);
    m_previews.start(
        [mapping = m_mapping, keys = m_keys, find = m_find->text(), replacement = m_replacement->text(),
         isPattern = m_isPattern->isChecked()](const Context &) {
            return renamed(*mapping, *keys, find, replacement, isPattern);
        },
        [this](const Outcome<Changes> &outcome) {
            m_changes = outcome.value.value_or(std::make_shared<std::vector<TensorChange>>());
            m_list->setRows(static_cast<int>(std::min(m_changes->size(), mostPreviewed)),
                            [changes = m_changes](int row) {
                                return RowList::Row{{},
                                                    displayText((*changes)[row].newKeys.front()),
                                                    tr("was ") + displayText((*changes)[row].key)};
                            });
            if (outcome.value)
                m_status->setMessage({Message::Tone::Plain, tr("%1 of %2 will change.")
                                                                .arg(m_changes->size())
                                                                .arg(countOf(std::ssize(*m_keys), "key"))});
            else
                m_status->setMessage({Message::Tone::Error, asSentence(tr("Cannot rename"), outcome.error)});
            m_buttons->button(QDialogButtonBox::Ok)->setEnabled(!m_changes->empty());
        });
}

} // namespace tensorgraft
